"""A model on disk: a folder with `manifest.json` and the NumPy archive that it names.

The archive is named after its checksum and the manifest is replaced last, in one step, so a
crash while saving leaves the old model whole. Nothing is unpickled.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusenode.errors import InputError
from fusenode.files import PARTIAL, replacing

if TYPE_CHECKING:
    from numpy.typing import NDArray

KINDS = ("activity", "objects", "speech")
_MANIFEST = "manifest.json"
_FORMAT = "fusenode-model"
_OWN_FILE = re.compile(rf"arrays-[0-9a-f]{{16}}\.npz|{re.escape(PARTIAL)}.*")


def model_kind(path: str | Path) -> str:
    """What the model recognises: one of KINDS."""
    if (kind := str(_read_manifest(Path(path))["kind"])) not in KINDS:
        raise InputError(f"{path} is a model for {kind}, which is unknown here; upgrade fusenode")
    return kind


def check_destination(path: str | Path) -> None:
    """Refuses a place where saving would fail or mix with other files. Call it before training."""
    folder = Path(path)
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to; choose another output")
    if nearest == folder and not all(_OWN_FILE.fullmatch(file.name) for file in folder.iterdir()):
        try:
            _read_manifest(folder)
        except InputError:
            raise InputError(f"{folder} exists and is not a model; choose another output") from None


def save_model(
    path: str | Path,
    kind: str,
    version: int,
    settings: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """`version` numbers the layout of this kind's `settings` and `arrays`."""
    import numpy as np

    folder = Path(path)
    check_destination(folder)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for name, array in arrays.items():
            # Unlike np.savez, this leaves the date out, so equal models are equal files.
            with members.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    name = _archive_name(archive.getvalue())
    manifest = {"format": _FORMAT, "kind": kind, "version": version, "arrays": name}
    text = json.dumps(manifest | {"settings": settings}, indent=1, allow_nan=False)
    for file_name, data in ((name, archive.getvalue()), (_MANIFEST, f"{text}\n".encode())):
        with replacing(folder / file_name) as partial:
            partial.write_bytes(data)
    for file in folder.iterdir():
        if _OWN_FILE.fullmatch(file.name) and file.name != name:
            file.unlink()


def load_model(
    path: str | Path, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The settings and the arrays."""
    import numpy as np

    folder = Path(path)
    manifest = _read_manifest(folder)
    if manifest["kind"] != kind:
        raise InputError(f"{folder} is a model for {manifest['kind']}; name one for {kind}")
    if manifest.get("version") != version:
        raise InputError(
            f"{folder} is in format {manifest.get('version')} and this fusenode reads {version}; "
            "train it again, or use the release that made it"
        )
    try:
        data = (folder / Path(manifest["arrays"]).name).read_bytes()
        if _archive_name(data) != manifest["arrays"]:
            raise ValueError("wrong checksum")
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            return dict(manifest["settings"]), dict(archive)
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        raise damaged_model(folder) from None


def damaged_model(path: str | Path) -> InputError:
    return InputError(f"the model {path} is damaged; copy or train it again")


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        manifest = None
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
