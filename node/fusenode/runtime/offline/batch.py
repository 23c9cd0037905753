"""Runs many jobs, on this machine's cores or on a Dask cluster.

Both functions yield each job as it ends, with a line about what went wrong, or None.
"""

import contextlib
import logging
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait

from fusenode.core.errors import InputError
from fusenode.core.extras import require
from fusenode.core.logs import log_to_stderr
from fusenode.runtime.offline.job import Job
from fusewire.local.pool import keep_freed_memory

Outcome = tuple[Job, str | None]

_CONNECT_S = 10

log = logging.getLogger(__name__)


def usable_cores() -> int:
    """Returns how many cores this process may run on."""
    return len(os.sched_getaffinity(0))


def on_cores(jobs: Sequence[Job], count: int) -> Iterator[Outcome]:
    """Runs up to `count` jobs at once. Unlike in a process pool, a crash fails only one job."""
    context = multiprocessing.get_context("spawn")
    waiting = deque(sorted(jobs, key=_size_bytes, reverse=True))  # large ones first
    working: dict[Connection, Job] = {}
    idle: list[Connection] = []
    try:
        while waiting or working:
            while waiting and len(working) < count:
                if not idle:
                    ours, theirs = context.Pipe()
                    with theirs:
                        context.Process(target=_serve, args=(theirs,)).start()
                    idle.append(ours)
                working[pipe := idle.pop()] = waiting.popleft()
                pipe.send(working[pipe])
            ready = wait(list(working))
            for pipe in [pipe for pipe in working if pipe in ready]:
                job = working.pop(pipe)
                try:
                    problem = pipe.recv()
                    idle.append(pipe)
                except (EOFError, ConnectionError):
                    problem = f"{job.recording}: its process crashed, or was killed"
                yield job, problem
    finally:
        for process in multiprocessing.active_children():
            process.terminate()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from fusenode.runtime.offline.processing import run_job  # only the children need it

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial files are removed
    keep_freed_memory()
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            job = pipe.recv()
            log_to_stderr(job.recording.name)
            pipe.send(run_job(job))


def _size_bytes(job: Job) -> int:
    return job.recording.stat().st_size if job.recording.is_file() else 0


def on_cluster(jobs: Sequence[Job], scheduler: str) -> Iterator[Outcome]:
    """Runs the jobs on the Dask scheduler at that address. Raises InputError if none answers.

    If a worker dies, Dask runs its job on another. It gives up on a job that keeps killing workers.
    """
    require("cluster", "distributed")
    from distributed import Client, as_completed

    from fusenode.runtime.offline.processing import run_job

    try:
        client = Client(scheduler, timeout=_CONNECT_S)
    except (OSError, ValueError):
        raise InputError(
            f"no Dask scheduler answers at {scheduler}; start one with `dask scheduler`"
        ) from None
    with client:
        if not client.nthreads():
            log.info("waiting for a worker; start one with `dask worker %s`", scheduler)
        client.forward_logging("fusenode", logging.WARNING)
        futures = dict(zip(client.map(run_job, jobs, pure=False), jobs, strict=True))
        for future in as_completed(futures):
            job = futures.pop(future)
            try:
                problem = future.result()
            except Exception as error:  # for example, from a worker that lacks fusenode
                problem = f"{job.recording}: {type(error).__name__}: {str(error)[:200]}"
            yield job, problem
