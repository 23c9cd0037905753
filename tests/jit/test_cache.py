import os
import shlex
import shutil
import subprocess
import sys

import pytest

from fusenode.jit.folders import CacheFolder
from testbed import needs

pytestmark = pytest.mark.slow

FILES = {
    "settings/base.py": "BASE = 3",
    "settings/gain.py": "from .base import (  # (a comment)\n    BASE as B,\n)\nGAIN = B",
    "settings/__init__.py": "from rig.settings.gain import GAIN",
    "method/unrelated.py": "",
    "method/scale.py": """
from fusenode.jit import cached_njit
from rig.settings import GAIN
scaled = cached_njit(lambda x: GAIN * x)
""",
    "wrapping.py": """
from fusenode.jit import cached_njit
def wrapped(inner):
    return cached_njit(lambda x: inner(x))
""",
}
PROGRAM = """
import logging, sys
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
from fusenode.jit import announce_compilation
from rig.method.scale import scaled
from rig.wrapping import wrapped
kernel = wrapped(scaled)
with announce_compilation("test"):
    print(kernel(2), "loaded" if kernel.stats.cache_hits else "compiled")
"""
OTHER_USER = 12345


@pytest.fixture
def install(tmp_path, monkeypatch):
    for name in "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "TMPDIR":
        monkeypatch.delenv(name, raising=False)
    for name, source in FILES.items():
        file = tmp_path / "install/rig" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    return tmp_path / "install"


def run(install, *prefix, before=""):
    command = [*prefix, sys.executable, "-B", "-c", before + PROGRAM]
    return subprocess.check_output(command, cwd=install, text=True).strip()


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def run_in_container(install, scratch):
    """Only `scratch` can be written. File modes would not do, because root ignores them."""
    unshare = needs.program("unshare"), "--map-root-user", "--mount"
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs mount namespaces")  # many containers forbid them, so even in CI

    def run_in_container(*, writable=True):
        frozen = [needs.REPOSITORY / "node", install, "/var/tmp", "/tmp", "/dev/shm"]
        steps = [f"mount --bind {scratch} {scratch}"] if writable else []
        for path in (shlex.quote(str(path)) for path in frozen):
            steps += [f"mount --rbind {path} {path}", f"mount -o remount,bind,ro {path}"]
        steps += [f"cd {install}", f'HOME={install} TMPDIR={scratch} exec "$@"']
        return run(install, *unshare, "sh", "-ec", "\n".join(steps), "sh")

    return run_in_container


def test_a_kernel_is_compiled_again_only_when_a_module_that_it_uses_changes(install):
    assert run(install).endswith("this happens only once\n6 compiled")
    (install / "rig/method/unrelated.py").write_text("CHANGED = True")
    assert run(install) == "6 loaded"
    (install / "rig/settings/base.py").write_text("BASE = 4")
    assert run(install).endswith("8 compiled")


def test_damaged_code_is_not_run_and_a_kernel_runs_though_it_cannot_be_saved(install):
    run(install)
    inner, outer = sorted(install.rglob("*.nbc"))
    outer.write_bytes(outer.read_bytes()[:1000] + bytes(100) + outer.read_bytes()[1100:])
    inner.unlink()
    inner.mkdir()
    assert run(install).endswith("6 compiled")
    assert not list(install.rglob(".partial*"))


@pytest.mark.parametrize(
    "change",
    [
        "from numba.core.compiler import CompileResult as C; del C._reduce, C._rebuild",
        "import numba.core.dispatcher as d\n"
        "d.NullCache = type('Cache', (), {'__slots__': (), 'cache_path': None} | dict.fromkeys("
        "['load_overload', 'save_overload'], lambda *_: None))",
    ],
)
def test_a_change_inside_numba_costs_only_the_cache(install, change):
    output = run(install, before=change)
    assert output.endswith("6 compiled")
    assert output.count("the kernel cache failed") == 1
    assert "at every start" in output


def test_kernels_run_if_numba_changes_its_compilation_events(install):
    change = (
        "import abc; from numba.core.event import Listener\n"
        "Listener.on_error = abc.abstractmethod(lambda *_: None)\n"
        "abc.update_abstractmethods(Listener)"
    )
    assert run(install, before=change) == "6 compiled"
    assert run(install, before=change) == "6 loaded"


def test_kernels_run_if_numba_drops_its_option_for_reference_counts(install):
    source = install / "rig/method/scale.py"
    source.write_text(
        "from fusenode.jit import cached_njit, without_reference_counts\n"
        "scaled = cached_njit(lambda x: 3 * x, **without_reference_counts())"
    )
    change = (
        "import numba.core.cpu as c; assert c.CPUTargetOptions._nrt\n"
        "del next(k for k in c.CPUTargetOptions.__mro__ if '_nrt' in vars(k))._nrt"
    )
    assert run(install, before=change).endswith("6 compiled")


def test_a_kernel_that_moves_away_and_back_does_not_load_its_old_code(install):
    def run_from(package):
        command = [sys.executable, "-B", "-c", PROGRAM.replace("rig.method", f"rig.{package}")]
        return subprocess.check_output(command, cwd=install, text=True).strip()

    assert run_from("method").endswith("6 compiled")
    moved = (install / "rig/method").rename(install / "rig/moved")
    assert list(moved.rglob("*.nbc"))
    assert run_from("moved").endswith("6 compiled")
    (install / "rig/settings/base.py").write_text("BASE = 4")
    moved.rename(install / "rig/method")
    assert run_from("method").endswith("8 compiled")


def test_a_moved_install_keeps_its_kernels_until_a_constant_changes(install):
    run(install)
    moved = install.rename(install.with_name("moved"))
    assert run(moved) == "6 loaded"
    base = moved / "rig/settings/base.py"
    written = base.stat()
    base.write_text("BASE = 4")
    os.utime(base, ns=(written.st_atime_ns, written.st_mtime_ns))  # Only the content differs.
    assert run(moved).endswith("8 compiled")


def test_a_read_only_install_keeps_its_kernels_in_a_private_folder(run_in_container, scratch):
    assert f"again whenever {scratch} is emptied" in run_in_container()
    assert run_in_container() == "6 loaded"
    [folder] = scratch.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700


def test_kernels_in_a_folder_that_others_could_have_prepared_are_ignored(run_in_container, scratch):
    run_in_container()
    [folder] = scratch.iterdir()
    elsewhere = folder.rename(scratch / "elsewhere")
    folder.symlink_to(elsewhere)
    shutil.copytree(elsewhere, folder.with_suffix(".open")).chmod(0o777)
    assert run_in_container().endswith("6 compiled")


def test_a_private_folder_of_another_user_is_neither_read_nor_written(scratch):
    if os.geteuid():
        pytest.skip("only root can give a folder away, or read another user's private one")
    scratch.chmod(0o700)
    folder = CacheFolder(scratch, must_be_private=True)
    folder.write("kernel", b"code")
    os.chown(scratch, OTHER_USER, OTHER_USER)
    assert not folder.make_writable()
    with pytest.raises(PermissionError):
        folder.read("kernel")


def test_with_nothing_writable_only_an_install_with_a_warm_cache_is_spared_compiling(
    install, run_in_container
):
    assert "no folder is writable, so this happens at every" in run_in_container(writable=False)
    run(install)
    assert run_in_container(writable=False) == "6 loaded"
