import subprocess
import sys

import pytest

KERNEL = """
from constants import GAIN
from fusenode.kernel_cache import cached_njit

scaled = cached_njit(lambda x: GAIN * x)
print(scaled(2), "loaded" if scaled.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(gain):
        (tmp_path / "constants.py").write_text(f"GAIN = {gain}")
        return subprocess.check_output([sys.executable, "-B", tmp_path / "kernel.py"], text=True)

    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    (tmp_path / "kernel.py").write_text(KERNEL)
    return run


def test_a_kernel_is_compiled_again_only_when_a_module_beside_it_changes(run):
    assert [run(gain) for gain in (3, 3, 4)] == ["6 compiled\n", "6 loaded\n", "8 compiled\n"]


def test_old_code_is_not_run_after_a_crash_between_writing_the_index_and_the_code(run, tmp_path):
    run(3)
    [code] = tmp_path.rglob("*.nbc")
    old = code.read_bytes()
    run(4)
    code.write_bytes(old)
    assert run(4) == "8 compiled\n"


def test_a_kernel_runs_though_its_code_cannot_be_saved(run, tmp_path):
    run(3)
    [code] = tmp_path.rglob("*.nbc")
    code.unlink()
    code.mkdir()
    assert run(3) == "6 compiled\n"
