"""Finds out which source code a kernel is compiled from.

Numba copies the functions and constants that a kernel uses into its machine code. They can come
from any module that the kernel's module imports, directly or through others, and from its closure.
"""

import hashlib
import inspect
import os
import pickle
import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

# Parsing whole modules with `ast` would slow every start. A false match only watches one file more.
_IMPORT = re.compile(r"\n[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)")
_COMMENT_OR_CONTINUATION = re.compile(r"#.*|\\\n")


def source_digest(function: Callable[..., Any]) -> bytes:
    """Returns a hash that changes whenever the function could compile to other code."""
    digest = hashlib.sha256(_module_digest(Path(inspect.getfile(function)), function.__module__))
    for cell in function.__closure__ or ():
        value = getattr(cell.cell_contents, "py_func", cell.cell_contents)
        digest.update(source_digest(value) if inspect.isfunction(value) else pickle.dumps(value))
    return digest.digest()


def source_files(file: Path, module: str) -> set[Path]:
    """The module's own file, and all that it imports from its top-level package."""
    root = file.parents[module.count(".") + (file.stem == "__init__")]
    found, waiting = set(), [file]
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _imported_files(file, root, module.partition(".")[0])
    return found


@cache
def _module_digest(file: Path, module: str) -> bytes:
    return hashlib.sha256(b"".join(map(_read, sorted(source_files(file, module))))).digest()


@cache
def _imported_files(file: Path, root: Path, top_package: str) -> list[Path]:
    package = ".".join(file.relative_to(root).parent.parts)
    return [
        found
        for module, name in _imports(_read(file).decode(), package)
        if module.partition(".")[0] == top_package
        for found in (name and _files_of(f"{module}.{name}", root)) or _files_of(module, root)
    ]


def _imports(source: str, package: str) -> Iterator[tuple[str, str]]:
    """Yields (module, name) for each import. The name may be a submodule, or empty."""
    for origin, listed in _IMPORT.findall(_COMMENT_OR_CONTINUATION.sub("", "\n" + source)):
        for name in re.findall(r"(?:^|[,(])\s*([\w.*]+)", listed):
            yield (resolve_name(origin, package), name) if origin else (name, "")


@cache
def _files_of(module: str, root: Path) -> list[Path]:
    """Returns a module's files, including the `__init__.pyi` that lists its lazy names."""
    stem = f"{root}/{module.replace('.', '/')}"
    candidates = f"{stem}.py", f"{stem}/__init__.py", f"{stem}/__init__.pyi"
    return [Path(file) for file in candidates if os.access(file, os.F_OK)]


@cache
def _read(file: Path) -> bytes:
    return file.read_bytes()
