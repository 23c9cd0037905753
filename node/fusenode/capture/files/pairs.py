"""Matches the pictures of several cameras' stills, folders or videos, for offline commands."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from fusenode.capture.files.images import DEFAULT_RATE_HZ, ImageFiles
from fusenode.capture.files.inputs import FileInput, open_input
from fusenode.capture.files.stills.flir import read_flir_jpeg
from fusenode.capture.files.stills.names import partners
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.imaging.calibration import Calibration
from fusenode.sync.join import Join, Joined
from fusewire import Image

if TYPE_CHECKING:
    from fusenode.capture.files.inputs import Player

log = logging.getLogger(__name__)

_SAME_LENGTH = 0.9  # the shortest ratio of two inputs' durations that gets no warning


class Pair(NamedTuple):
    """A visible picture and the other cameras' pictures that belong to it.

    Attributes:
        name: The first input's file name without its suffix, or the frame's number.
        frames: The pictures. One is None where its video has a gap, or has ended.
        calibration: Where the IR lies in the visible picture, if their file says so.
    """

    name: str
    frames: Joined[Image]
    calibration: Calibration | None = None

    @property
    def time_s(self) -> float:
        return self.frames.stamp_ns / 1e9

    @property
    def visible(self) -> NDArray[Any]:
        assert self.frames.camera, "a thermal input alone has no visible picture"
        return self.frames.camera.data

    @property
    def ir(self) -> NDArray[Any] | None:
        return ir.data if (ir := self.frames.others[0]) else None

    @property
    def ir_age_s(self) -> float:
        return self.frames.ages_s[0]


class Pairs:
    """Yields a `Pair` for each picture of the first input. `count` may be an estimate.

    `kinds` are the inputs' kinds, and `paths` has each pair's first file if that input is stills.
    """

    def __init__(self, inputs: Sequence[FileInput], players: Sequence[Player]) -> None:
        self._inputs, self._players = inputs, players
        self.count, self.rate_hz = players[0].count, players[0].rate_hz
        self.kinds, self.paths = [each.kind for each in inputs], _still_paths(players[0])
        self.from_video = not all(map(_is_stills, players))

    def __iter__(self) -> Iterator[Pair]:
        first, *others = (player.read(Clock()) for player in self._players)
        join: Join[Image] = Join(has_others=[True] * len(others))
        read_until_ns = [-1] * len(others)
        absences, index = [0] * len(others), -1
        for index, frame in enumerate(first):
            for place, upcoming in enumerate(others):
                while read_until_ns[place] < frame.stamp_ns and (other := next(upcoming, None)):
                    join.add_other(place, other, now_ns=0)
                    read_until_ns[place] = other.stamp_ns
            join.add_camera(frame, now_ns=0)
            joined = join.pop() if others else Joined(frame.stamp_ns, None, (frame,))
            assert joined
            absences = [n + (not other) for n, other in zip(absences, joined.others, strict=False)]
            yield Pair(self._name(index), joined, self._calibration(index))
        for each, last in zip(self._inputs, (index, *read_until_ns), strict=True):
            if last < 0:
                raise InputError(f"{each.source} gives no picture; check that it plays elsewhere")
        for each, absent in zip(self._inputs[1:], absences, strict=True):
            if absent:
                log.warning(
                    "%d of %d visible frames have no %s frame near them",
                    *(absent, index + 1, "IR" if len(others) == 1 else each.source),
                )

    def _name(self, index: int) -> str:
        return self.paths[index].stem if self.paths else f"{index:06d}"

    def _calibration(self, index: int) -> Calibration | None:
        paths = [found[index : index + 1] for found in map(_still_paths, self._players[:2])]
        is_one_file = len(paths) == 2 and paths[0] and paths[0] == paths[1]
        frame = read_flir_jpeg(paths[0][0]) if is_one_file else None
        return frame.calibration() if frame else None


def read_inputs(inputs: Sequence[FileInput], rate_hz: float | None = None) -> Pairs:
    """Opens the inputs. Videos are matched by time, and image files by name or by order.

    Args:
        inputs: A camera and up to three other imagers, or a thermal camera alone. Each source is
            an image, a folder of images, a pattern with *, a video or BAG#TOPIC.
        rate_hz: The frame rate of inputs that state none. Image files get 30 by default, or the
            rate of a video that has exactly as many frames.

    Raises:
        InputError: An input cannot be read, or they do not match.
    """
    players = [open_input(each, rate_hz) for each in inputs]
    video = next((p for p in players if not isinstance(p, ImageFiles) or p.is_timed), None)
    for each, player in zip(inputs, players, strict=True):
        if isinstance(player, ImageFiles) and not player.is_timed:
            player.set_rate(rate_hz or _default_rate_hz(each.source, player.count, video))
    stills = [player for player in players if isinstance(player, ImageFiles) and _is_stills(player)]
    for player in stills[1:]:
        if len(stills) == len(players) or player.count == stills[0].count:
            player.paths = partners(stills[0].paths, player.paths)
    if len({player.count == 1 for player in players}) > 1:
        raise InputError("one input is a still and another a video; give inputs of one kind")
    return Pairs(inputs, players)


def _default_rate_hz(source: str, count: int, video: Player | None) -> float:
    """The rate of image files decides the pairs only beside a video, so it is logged only then."""
    if video is None or count == 1:
        return DEFAULT_RATE_HZ
    rate_hz = video.rate_hz if count == video.count else DEFAULT_RATE_HZ
    log.info("playing %s at %.4g Hz; --rate changes that", source, rate_hz)
    fitting_hz = count / max(video.count, 1) * video.rate_hz
    if not _SAME_LENGTH < fitting_hz / rate_hz < 1 / _SAME_LENGTH:
        log.warning(
            "%s is not as long as the video at that rate; it would be with --rate %.4g",
            *(source, fitting_hz),
        )
    return rate_hz


def _still_paths(player: Player) -> list[Path]:
    """Returns each frame's own file, or nothing if the frames have none."""
    return player.paths if isinstance(player, ImageFiles) and not player.is_sequence else []


def _is_stills(player: Player) -> bool:
    return bool(_still_paths(player))
