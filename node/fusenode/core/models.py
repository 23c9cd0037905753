"""A model on disk: a folder with `manifest.json` and the NumPy archive that it names.

The archive is named after its checksum and the manifest is replaced last, in one step, so a
crash while saving leaves the old model whole. Nothing is unpickled.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from fusenode.core.errors import InputError
from fusenode.core.files import PARTIAL, give_to_owner_of_folder, locked, read_json, replacing

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MANIFEST = "manifest.json"
_MAX_MANIFEST_MB = 64  # an object model has about 3 kB for each view
_FORMAT = "fusenode-model"
_OWN_FILE = re.compile(rf"arrays-[0-9a-f]{{16}}\.npz|{re.escape(PARTIAL)}.*")

# Takes the settings of a stored model, and names what it knows that the new model does not.
# It gives an empty text if nothing would be lost.
Loss: TypeAlias = Callable[[dict[str, Any]], str]


class DamagedModelError(InputError):
    """The model cannot be used at all, so nothing is lost by replacing it."""


def is_model(path: str | Path) -> bool:
    """Whether it is a folder with a model's manifest that can be read."""
    try:
        return bool(_read_manifest(Path(path)))
    except InputError:
        return False


def model_kind(path: str | Path) -> str:
    """The name of the recogniser that the model is for, which may not be installed."""
    return str(_read_manifest(Path(path))["kind"])


def model_version(path: str | Path) -> object:
    """The version of the model's layout, for a kind that can read several."""
    return _read_manifest(Path(path)).get("version")


def model_settings(path: str | Path) -> dict[str, Any]:
    """The model's settings, without reading or checking its arrays."""
    if not isinstance(settings := _read_manifest(Path(path)).get("settings"), dict):
        raise damaged_model(path)
    return settings


def check_destination(
    path: str | Path, kind: str, loss: Loss | None = None, *, overwrite: bool = False
) -> None:
    """Raises InputError if saving would fail, or would mix the model with other files.

    Call it before training. Without `overwrite`, it also refuses to replace a model of another
    kind, or one for which `loss` reports something.
    """
    folder = Path(path)
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to; choose another output")
    if nearest != folder or all(_OWN_FILE.fullmatch(file.name) for file in folder.iterdir()):
        return
    try:
        manifest = _read_manifest(folder)
    except InputError:
        if overwrite and any(folder.glob("arrays-*.npz")):  # a model with a damaged manifest
            return
        raise InputError(f"{folder} exists and is not a model; choose another output") from None
    if overwrite:
        return
    if manifest["kind"] != kind:
        raise overwrite_error(folder, f"a model for {manifest['kind']:.40}")
    try:
        lost = loss(manifest["settings"]) if loss else ""
    except (AttributeError, LookupError, TypeError):
        lost = "a model in another format"
    if lost:
        raise overwrite_error(folder, lost)


def overwrite_error(path: str | Path, what: str) -> InputError:
    return InputError(
        f"{path} holds {what}, which would be lost; choose another output, or give --overwrite"
    )


def describe_names(noun: str, names: Iterable[str]) -> str:
    """Gives a text such as "the labels 'a', 'b'" for a `Loss`, or "" if there are no names."""
    if not (shown := [f"{name!r:.40}" for name in sorted(names)]):
        return ""
    more = " and more" if len(shown) > 5 else ""
    return f"the {noun}{'s' * (len(shown) > 1)} {', '.join(shown[:5])}{more}"


def save_model(
    path: str | Path,
    kind: str,
    version: int,
    settings: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    loss: Loss | None = None,
    *,
    overwrite: bool = False,
    private: bool = False,
) -> None:
    """Saves a model atomically: after a crash, the folder holds the old model or the new one.

    Args:
        path: The model's folder. It is created if it does not exist.
        kind: The name of the recogniser that the model is for.
        version: The version of this kind's layout of `settings` and `arrays`.
        settings: JSON values, without NaN or infinity.
        arrays: NumPy arrays by name. Arrays of Python objects are not allowed.
        loss: Takes the settings of a model that is already in the folder, and returns a text that
            names what replacing it would lose, or "" if nothing.
        overwrite: Whether to replace a model of another kind, or one with a `loss`.
        private: Whether only the folder's owner may read the model.

    Raises:
        InputError: If the folder is not writable, holds other files, or holds a model that may
            not be replaced; or if the settings take over 64 MB.
        OSError: If writing fails, as on a full disk.
    """
    from fusenode.core.archives import pack_arrays

    folder = Path(path)
    check_destination(folder, kind, overwrite=overwrite)
    name = _archive_name(archive := pack_arrays(arrays))
    manifest = {"format": _FORMAT, "kind": kind, "version": version, "arrays": name}
    text = json.dumps(manifest | {"settings": settings}, indent=1, allow_nan=False)
    if len(text) >= _MAX_MANIFEST_MB << 20:
        raise InputError(f"the model's manifest is over {_MAX_MANIFEST_MB} MB; teach it less")
    if not folder.exists():
        folder.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        if private:
            give_to_owner_of_folder(folder)
    with locked(folder):  # otherwise two writers could delete each other's archive
        check_destination(folder, kind, loss, overwrite=overwrite)
        for file_name, data in ((name, archive), (_MANIFEST, f"{text}\n".encode())):
            with replacing(folder / file_name, private=private) as partial:
                partial.write_bytes(data)
                if private:
                    give_to_owner_of_folder(partial)
        for file in folder.iterdir():
            if _OWN_FILE.fullmatch(file.name) and file.name != name:
                file.unlink()


def load_model(
    path: str | Path, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Loads what `save_model` saved. It verifies the checksum, and never runs code.

    Args:
        path: The model's folder.
        kind: The name of the recogniser that the model must be for.
        version: The version of the layout that the caller can read.

    Returns:
        The settings and the arrays.

    Raises:
        InputError: If the model is missing, unreadable or damaged, or has another kind or version.
    """
    from fusenode.core.archives import unpack_arrays

    folder = Path(path)
    manifest = _read_manifest(folder)
    if manifest["kind"] != kind:
        raise InputError(f"{folder} is a model for {manifest['kind']:.40}; name one for {kind}")
    if manifest.get("version") != version:
        raise InputError(
            f"{folder} is in format {manifest.get('version')!s:.20} and this fusenode reads "
            f"{version}; train it again, or use the release that made it"
        )
    try:
        data = (folder / Path(manifest["arrays"]).name).read_bytes()
        if _archive_name(data) != manifest["arrays"]:
            raise ValueError("wrong checksum")
        return dict(manifest["settings"]), unpack_arrays(data)
    except PermissionError:
        raise _forbidden(folder) from None
    except (OSError, KeyError, TypeError, ValueError):
        raise damaged_model(folder) from None


def damaged_model(path: str | Path) -> InputError:
    return DamagedModelError(f"the model {path} is damaged; copy or train it again")


def _forbidden(folder: Path) -> InputError:
    return InputError(
        f"this user may not read {folder}; run as its owner, or give it to this user with chown -R"
    )


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = read_json(folder / _MANIFEST, _MAX_MANIFEST_MB)
    except (FileNotFoundError, NotADirectoryError):
        manifest = None
    except PermissionError:
        raise _forbidden(folder) from None
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}; check the path") from None
    except ValueError:
        raise damaged_model(folder) from None
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        fault = "is not a model" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {fault}; name a folder that `fusenode train` wrote")
    if not isinstance(manifest.get("kind"), str):
        raise damaged_model(folder)
    return manifest


def _archive_name(data: bytes) -> str:
    return f"arrays-{hashlib.sha256(data).hexdigest()[:16]}.npz"
