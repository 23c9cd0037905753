"""Libraries that only some users need."""

from importlib.util import find_spec

from fusenode.core.errors import InputError


def require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise InputError(
            f"{missing[0]} is not installed; in fusenode's source folder, run: "
            f"pip install '.[{extra}]' (or: uv tool install '.[{extra}]')"
        )
