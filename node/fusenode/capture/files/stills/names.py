"""Matches the files that different cameras saved at one moment, by the names that they give."""

import logging
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from fusenode.core.errors import InputError

log = logging.getLogger(__name__)

# The words by which names mark their camera. DJI has V (visible), W (wide), Z (zoom), T (thermal),
# R (radiometric) and S (screen). Autel has MAX and IRX, and FLIR has DC, 8b and IR. The rest are
# from data sets. Where a folder has several of one kind, the earliest here is used.
BAND_WORDS = {
    "camera": (
        *("v", "w", "rgb", "vis", "visible", "vi", "visual", "color", "colour", "optical"),
        *("photo", "eo", "dc", "max", "wide", "z", "zoom", "nir", "s", "8b"),
    ),
    "thermal": (
        *("t", "r", "ir", "irx", "thermal", "therm", "thrm", "th", "lwir", "mwir", "tir"),
        *("infrared", "inf", "previewdata"),
    ),
}
_ALL_BAND_WORDS = frozenset(word for words in BAND_WORDS.values() for word in words)
_DJI_NAME = re.compile(r"dji_(\d{14})_(\d+)(_|$)")
_SAME_SHOT_S = 5  # DJI's cameras stamp the files of one shot a second or two apart.

_Keys = dict[Hashable, Path]


def band_word(path: Path) -> str:
    """Returns the last word of the name that marks a camera, or "" if it has none."""
    words = _words(path) if len(path.stem) > 1 else []
    return next((word for word in reversed(words) if word in _ALL_BAND_WORDS), "")


def partners(first: Sequence[Path], second: Sequence[Path]) -> list[Path]:
    """Returns `second`, ordered like its partners in `first`. Unrelated names pair by order.

    Raises:
        InputError: A file has no partner.
    """
    if len(first) == len(second) == 1:
        return list(second)
    if found := partners_by_name(first, second):
        return found
    if len(first) != len(second):
        raise InputError(
            f"there are {len(first)} visible pictures but {len(second)} IR ones; give one of each"
        )
    log.warning(
        "the folders' names have nothing in common, so they are paired in order, as in %s with %s",
        *(first[0].name, second[0].name),
    )
    return list(second)


def partners_by_name(
    first: Sequence[Path], second: Sequence[Path], min_share: float = 0.0
) -> list[Path] | None:
    """Like `partners`, but returns None unless over `min_share` of the shorter list match."""
    best: tuple[int, _Keys, _Keys] = 0, {}, {}
    for left, right, least_share in _keyings(first, second):
        shared = len(left.keys() & right.keys())
        is_unique = (len(left), len(right)) == (len(first), len(second))
        needed = max(min_share, least_share) * min(len(first), len(second))
        if is_unique and shared > max(best[0], needed):
            best = shared, left, right
            if least_share == 0:
                break
    shared, left, right = best
    if unmatched := sorted((left | right)[key] for key in left.keys() ^ right.keys()):
        raise InputError(
            f"{unmatched[0]} has no partner from the other camera ({len(unmatched)} in all); "
            "add the missing pictures or remove the odd ones"
        )
    return [right[key] for key in left] if shared else None


def _keyings(first: Sequence[Path], second: Sequence[Path]) -> Iterator[tuple[_Keys, _Keys, float]]:
    """Yields both lists' files under each way of naming, with the share that must then match."""
    shots = _dji_shots([*first, *second])
    keys: list[Callable[[Path], Hashable]] = [
        lambda path: path.stem.casefold(),
        lambda path: shots.get(path) or tuple(w for w in _words(path) if w not in _ALL_BAND_WORDS),
        _numbers,
    ]
    for key in keys:
        yield {key(path): path for path in first}, {key(path): path for path in second}, 0.0
    for step in (1, -1):  # FLIR's and DJI's older cameras count each picture of a shot.
        left: _Keys = {_numbers(path, step): path for path in first}
        yield left, {_numbers(path): path for path in second}, 0.5


def _dji_shots(paths: Sequence[Path]) -> dict[Path, Hashable]:
    """Identifies each shot by its number and its first stamp, as numbers restart in each flight."""
    named = []
    for path in paths:
        if match := _DJI_NAME.match(path.stem.casefold()):
            try:
                named.append((int(match[2]), datetime.strptime(match[1], "%Y%m%d%H%M%S"), path))
            except ValueError:
                continue
    shots: dict[Path, Hashable] = {}
    shot = -1, datetime.min
    for number, time, path in sorted(named):
        if number != shot[0] or (time - shot[1]).total_seconds() > _SAME_SHOT_S:
            shot = number, time
        shots[path] = shot
    return shots


def _words(path: Path) -> list[str]:
    return re.findall(r"(?<=_)8b$|\d+|[^\W\d_]+", path.stem.casefold())


def _numbers(path: Path, step: int = 0) -> tuple[int, ...]:
    """Returns the numbers in the name, with `step` added to the last."""
    numbers = [int(digits) for digits in re.findall(r"\d+", path.stem)]
    return (*numbers[:-1], numbers[-1] + step) if numbers else ()
