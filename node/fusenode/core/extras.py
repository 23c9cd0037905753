"""Checks for optional libraries, which only some users install."""

from importlib.util import find_spec

from fusenode.core.errors import InputError


def require(extra: str, *modules: str) -> None:
    """Raises InputError, naming the extra to install, if one of the modules is missing."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise InputError(
            f"{missing[0]} is not installed; in fusenode's source folder, run: "
            f"pip install '.[{extra}]' (or: uv tool install '.[{extra}]')"
        )
