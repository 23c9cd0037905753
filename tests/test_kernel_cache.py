import subprocess
import sys

KERNEL = """
from constants import GAIN
from fusenode.kernel_cache import cached_njit

scaled = cached_njit(lambda x: GAIN * x)
print(scaled(2), "loaded" if scaled.stats.cache_hits else "compiled")
"""


def test_a_kernel_is_compiled_again_only_when_a_module_beside_it_changes(tmp_path):
    def run(gain):
        (tmp_path / "constants.py").write_text(f"GAIN = {gain}")
        return subprocess.check_output([sys.executable, "-B", tmp_path / "kernel.py"], text=True)

    (tmp_path / "kernel.py").write_text(KERNEL)
    assert [run(gain) for gain in (3, 3, 4)] == ["6 compiled\n", "6 loaded\n", "8 compiled\n"]
