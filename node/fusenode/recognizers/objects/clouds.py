"""Reads meshes and scans from PLY, STL, OBJ and PCD files."""

import codecs
import io
import itertools
import logging
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fusenode.core.errors import InputError
from fusenode.core.extras import require
from fusenode.objects.shapes.surfaces import Cloud

log = logging.getLogger(__name__)

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_MAX_BYTES = 256 << 20
_MAX_SPAN_M = 20
_MAX_OBJECT_SPAN_M = 2  # A larger number may as well be the millimetres of a small part.
_PCD_HEADER_LINES = 10
_MAX_VALUES_PER_POINT = 10_000  # PCL's longest descriptors have about 2,000
# What the libraries raise for a damaged file.
_DAMAGED_FILE_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    MemoryError,
    RuntimeError,
    struct.error,
)


def is_cloud(path: Path) -> bool:
    return path.suffix.lower() in (".ply", ".stl", ".obj", ".pcd")


def read_cloud(path: str | Path, units: str | None = None) -> Cloud:
    """Reads a mesh or a scan.

    Args:
        path: A PLY, STL, OBJ or PCD file of at most 256 MB. PCD needs the extra `pcd`.
        units: The file's unit, which no format states: `m`, `cm`, `mm` or `in`. By default it is
            millimetres if the points span more than 20, and otherwise metres. A mesh that spans
            from 2 to 20 may have either unit, and gives a warning.

    Returns:
        The points in metres, with their normals if the file has normals or faces.

    Raises:
        InputError: If the file is missing, damaged or too large, or the unit is unknown.
    """
    return _read(Path(path), units, is_object=False)


def read_shape(path: Path, units: str | None) -> Cloud:
    """Reads an object to learn, as `read_cloud` does. Raises InputError if its unit is unclear."""
    cloud = _read(path, units, is_object=True)
    log.info("%s is %.3g m long", path.name, np.ptp(cloud.points, axis=0).max())
    return cloud


def _read(path: Path, units: str | None, *, is_object: bool) -> Cloud:
    if units is not None and units.lower() not in UNITS:
        raise InputError(f"the unit {units!r} is unknown; choose from {', '.join(UNITS)}")
    if (suffix := path.suffix.lower()) == ".pcd":
        require("pcd", "pypcd4")
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is over the limit of 256 MB")
        with warnings.catch_warnings(action="ignore"):
            read = {".pcd": _read_pcd, ".stl": _read_mesh, ".obj": _read_mesh}.get(
                suffix, _read_ply
            )
            points, normals, faces = read(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnboundLocalError:  # how trimesh reports a face element that it does not know
        raise InputError(f"{path} has faces without vertex indices; export it again") from None
    except _DAMAGED_FILE_ERRORS as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is unusable ({cause:.80}); export it again") from None
    finite = np.isfinite(points).all(1)
    if not finite.any():
        raise InputError(f"{path} holds no points; export it again")
    span = np.ptp(points[finite], axis=0).max()
    if not units and _MAX_OBJECT_SPAN_M < span <= _MAX_SPAN_M:
        if is_object:
            raise InputError(
                f"{path} is {span:.3g} units long, which may be millimetres or metres; "
                "give its unit, as in --units mm"
            )
        if len(faces):
            log.warning("%s is read as %.3g m long; if that is wrong, give its unit", path, span)
    points *= UNITS[units.lower() if units else "mm" if span > _MAX_SPAN_M else "m"]
    if len(faces):
        if not 0 <= faces.min() <= faces.max() < len(points):
            raise InputError(f"{path} has faces without vertices; export it again")
        return Cloud.from_mesh(points, faces)
    normals = np.nan_to_num(normals[finite])
    return Cloud(points[finite], normals if normals.any() else None)


def _read_pcd(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from pypcd4.pypcd4 import PointCloud

    _check_pcd_count(path)
    pcd = PointCloud.from_path(path)
    points = pcd.numpy(("x", "y", "z")).astype(float)
    if len(points) != pcd.points:
        raise ValueError("it is cut short")
    names = "normal_x", "normal_y", "normal_z"
    return points, pcd.numpy(names) if names[0] in pcd.fields else 0 * points, np.zeros((0, 3), int)


def _check_pcd_count(path: Path) -> None:
    """pypcd4 makes a field for each value that COUNT declares, before it reads any data."""
    with path.open("rb") as file:
        lines = (line for line in map(bytes.strip, file) if line and not line.startswith(b"#"))
        for line in itertools.islice(lines, _PCD_HEADER_LINES):
            if line.startswith(b"DATA"):
                return
            counts = re.findall(rb"\d[\d_]*", line) if line[:5].upper() == b"COUNT" else []
            if sum(map(int, counts)) > _MAX_VALUES_PER_POINT:
                raise ValueError(f"it declares over {_MAX_VALUES_PER_POINT:,} values for a point")


def _read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reads STL or OBJ, and joins all the bodies in it."""
    import trimesh

    # With a file object, trimesh opens no material or texture that the mesh names.
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if size := _binary_stl_size(data):
        data = data[:size]  # Some exporters add padding, which trimesh refuses.
    else:  # trimesh needs another library for text that is not UTF-8.
        data = data.decode("ascii", "ignore").encode()
    loaded: Any = trimesh.load(io.BytesIO(data), path.suffix[1:].lower(), skip_materials=True)
    if isinstance(loaded, trimesh.Scene):
        loaded = trimesh.util.concatenate(list(loaded.geometry.values()))
    points = np.array(loaded.vertices, float).reshape(-1, 3)
    return points, 0 * points, np.array(getattr(loaded, "faces", ()), int).reshape(-1, 3)


def _binary_stl_size(data: bytes) -> int:
    """Returns 0 for text. A binary STL has 80 bytes, a count, and 50 bytes for each triangle."""
    size = 84 + 50 * int.from_bytes(data[80:84], "little")
    return size if size <= len(data) else 0


def _read_ply(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from trimesh.exchange.ply import load_ply
    from trimesh.geometry import triangulate_quads

    with path.open("rb") as file:
        ply = load_ply(file, fix_texture=False, skip_materials=True)
    points = np.array(ply.get("vertices", ()), float).reshape(-1, 3)
    if len(points) and len(points) != ply["metadata"]["_ply_raw"]["vertex"]["length"]:
        raise ValueError("it is cut short")
    normals = np.array(ply.get("vertex_normals", 0 * points), float).reshape(points.shape)
    faces = ply.get("faces")
    return points, normals, triangulate_quads([] if faces is None else faces)
