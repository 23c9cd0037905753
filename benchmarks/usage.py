"""What a process and its descendants use."""

import re
from pathlib import Path

import psutil


def cpu_s(pid):
    """A list, by process."""
    return [sum(process.cpu_times()[:2]) for process in _family(pid)]


def footprint(pid, memory=("Pss_Anon", "Pss_Shmem")):
    """Of a process and its descendants. By default it leaves out mapped files, such as libraries,
    whose share changes with whatever else is running."""
    family = _family(pid)
    maps = "".join(Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in family)
    sizes_kib = [int(size) for name in memory for size in re.findall(rf"\n{name}: +(\d+)", maps)]
    return {
        "processes": len(family),
        "threads": sum(process.num_threads() for process in family),
        "descriptors": sum(process.num_fds() for process in family),
        "memory_mb": round(sum(sizes_kib) * 1024 / 1e6),
    }


def _family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
