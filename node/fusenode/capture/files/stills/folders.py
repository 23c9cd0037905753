"""Lists the image files of a source, and separates the cameras of a folder that holds several."""

import re
from collections.abc import Sequence
from pathlib import Path

from fusenode.capture.files.stills.flir import FlirFrame, read_flir_jpeg
from fusenode.capture.files.stills.frames import frames_in
from fusenode.capture.files.stills.names import BAND_WORDS, band_word, partners, partners_by_name
from fusenode.capture.source_types import is_still, matching_stills
from fusenode.core.errors import InputError

_FIRST_FILES = 4  # A folder whose first files are all of one kind is not searched further.
_TIFF_SUFFIXES = (".tif", ".tiff")


def list_images(path: Path) -> list[Path]:
    """Returns in natural order the images of a folder or of a pattern with *, or the one file.

    Raises:
        InputError: The folder holds no images.
    """
    if not path.is_dir():
        return sorted(matching_stills(path), key=_natural_order) or [path]
    found = [file for file in path.iterdir() if is_still(file) and not file.name.startswith(".")]
    if not found:
        raise InputError(f"{path} holds no images; name the folder with the pictures themselves")
    stills = [file for file in found if file.suffix.lower() not in (".seq", ".csq")]
    return sorted(stills or found, key=_natural_order)  # Videos among stills are skipped.


def _natural_order(path: Path) -> tuple[list[str | float], str]:
    """Sorts 2 before 10. Names that are decimal time stamps sort by value: 1.25 before 1.5."""
    number = r"(\d+\.\d+)" if re.fullmatch(r"\d+\.\d+", path.stem) else r"(\d+)"
    pieces = re.split(number, path.stem.casefold())
    return [
        piece if index % 2 == 0 else float(piece) if "." in piece else int(piece)
        for index, piece in enumerate(pieces)
    ], path.name


def split_by_camera(paths: Sequence[Path]) -> dict[str, list[Path]] | None:
    """Returns the "camera" and "thermal" files in matching order, or None if all are of one kind.

    Raises:
        InputError: The files are from both cameras, but one has no partner.
    """
    by_word: dict[str, list[Path]] = {}
    for path in paths:
        by_word.setdefault(band_word(path), []).append(path)
    visible, thermal = (
        next((by_word[word] for word in (*words, "") if word in by_word), [])
        for words in BAND_WORDS.values()
    )
    if visible is thermal:  # The names mark neither, so only the contents can tell.
        visible, thermal = _split_by_contents(thermal)
    visible, thermal = _one_for_each_name(visible), _one_for_each_name(thermal)
    ordered = partners_by_name(visible, thermal, min_share=0.5)
    if not ordered and visible and thermal and "" not in by_word:
        ordered = partners(visible, thermal)  # Every name marks its camera, so there are two.
    return {"camera": visible, "thermal": ordered} if ordered else None


def _split_by_contents(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Returns the visible and the thermal files. Both are empty if the first ones are alike."""
    first = paths[:_FIRST_FILES]
    if len({bool(read_flir_jpeg(path)) for path in first}) > 1:
        thermal = {path for path in paths if read_flir_jpeg(path)}
    elif len({path.stem for path in first}) < len(first):  # such as 0001.jpg and 0001.tif
        suffixes = {path.suffix for path in first if _holds_counts(path)}
        thermal = {path for path in paths if path.suffix in suffixes}
    else:
        return [], []
    return [p for p in paths if p not in thermal], [p for p in paths if p in thermal]


def _holds_counts(path: Path) -> bool:
    frame = frames_in(path)[0]
    return isinstance(frame, FlirFrame) or ((pixels := frame()).ndim == 2 and pixels.itemsize > 1)


def _one_for_each_name(paths: list[Path]) -> list[Path]:
    """Some cameras save a picture as a JPEG and as a TIFF. The TIFF has the measurements."""
    tiffs = {path.stem for path in paths if path.suffix.lower() in _TIFF_SUFFIXES}
    return [p for p in paths if p.stem not in tiffs or p.suffix.lower() in _TIFF_SUFFIXES]
