"""`fusenode export`: turns a recording into a video with sound."""

import copy
import heapq
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import cast

from fusenode.core.description import picture_of_boxes
from fusenode.core.errors import InputError, suggestion
from fusenode.core.parts import Worker
from fusenode.events import drawing
from fusenode.events.overlays import Overlays
from fusenode.imaging.eight_bit import EightBitConverter
from fusenode.media.aac import SoundBlock
from fusenode.media.video_file import open_video
from fusenode.recording.foreign import AnyRecording
from fusenode.recording.replay import excerpt
from fusenode.runtime.loading import make_part
from fusenode.runtime.offline.processing import recorded_sound
from fusenode.runtime.offline.runners import InOrder
from fusenode.runtime.planning.playback import plan_fusion
from fusewire import Audio, Hypothesis, Image, Message, topics

_NOMINAL_RATE_HZ = 30  # Each frame has its own time.
_QUALITY = 25
_LONGEST_GAP_NS = 2_000_000_000
_LEAD_IN_NS = 2_000_000_000  # so that the zones and the alignment are known at the first frame
_RESULTS_WAIT_NS = 20_000_000  # A frame's results have its stamp, and follow it.


def export(
    recording: AnyRecording,
    output: Path,
    span: tuple[int, int],
    *,
    picture: str | None = None,
    overlays: bool = False,
    max_side: int = 1920,
    progress: Callable[[float], object] = lambda share: None,
) -> None:
    """Writes the part of the recording between the stamps of `span`.

    `picture` is a sensor's name or a topic. By default, it is the fused picture, which is fused
    again if it was not recorded. Raises InputError if there is no such picture.
    """
    topic = _picture_topic(recording, picture)
    drawn = _overlays_for(recording, topic) if overlays else None
    results = [
        t for t, kind in recording.outputs.items() if kind is Hypothesis or t == topics.RULES
    ]
    messages = _read(recording, topic, results if drawn else [], (span[0] - _LEAD_IN_NS, span[1]))
    frames = (frame for frame in _after_results(messages, drawn) if frame.stamp_ns >= span[0])
    if not (first := next(frames, None)):
        raise InputError(f"that part of the recording has no {topic}; change --start or --end")
    timeline, eight_bit = _Timeline(first.stamp_ns), EightBitConverter()
    sound = (audio for audio in recorded_sound(recording, span) if audio.stamp_ns > first.stamp_ns)
    heard = list(islice(sound, 1))
    merged = heapq.merge(chain([first], frames), chain(heard, sound), key=attrgetter("stamp_ns"))
    with open_video(output, _NOMINAL_RATE_HZ, "veryfast", crf=_QUALITY, private=True) as video:
        for audio in heard:
            video.add_sound_track(SoundBlock(0, audio.data, audio.rate_hz))
        for item in merged:
            time_s = timeline.time_s(item.stamp_ns)
            if isinstance(item, Audio):
                video.add_sound(SoundBlock(time_s, item.data, item.rate_hz))
            elif isinstance(item, Image):
                pixels = drawing.scaled_down(eight_bit.convert(item.data, item.encoding), max_side)
                video.add(time_s, drawn.drawn_on(pixels, item.stamp_ns) if drawn else pixels)
                progress((item.stamp_ns - span[0]) / max(span[1] - span[0], 1))


class _Timeline:
    """Shortens the breaks with neither picture nor sound, as between the clips of a recording."""

    def __init__(self, start_ns: int) -> None:
        self._origin_ns = self._latest_ns = start_ns

    def time_s(self, stamp_ns: int) -> float:
        """Takes the stamps of pictures and sound together, in their order."""
        self._origin_ns += max(stamp_ns - self._latest_ns - _LONGEST_GAP_NS, 0)
        self._latest_ns = max(self._latest_ns, stamp_ns)
        return (stamp_ns - self._origin_ns) / 1e9


def _picture_topic(recording: AnyRecording, name: str | None) -> str:
    offered = {
        t.removesuffix("/image"): t for t, kind in recording.outputs.items() if kind is Image
    }
    if any(topic in recording.outputs for topic in recording.node["sensors"]):
        offered["fused"] = topics.FUSED
    if not offered:
        raise InputError("the recording holds no pictures; name another")
    if name is None:
        return offered.get("fused") or next(iter(offered.values()))
    if name not in offered and name not in offered.values():
        raise InputError(f"the recording has no picture {name!r}; {suggestion(name, offered)}")
    return offered.get(name, name)


def _overlays_for(recording: AnyRecording, topic: str) -> Overlays:
    view = recording.node["sensors"][:1]
    shown = picture_of_boxes([topic], view)
    fitting = [
        each["topic"]
        for each in recording.node["recognizers"].values()
        if picture_of_boxes(each["inputs"], view) == shown
    ]
    return Overlays(fitting, has_zones=shown == topics.FUSED)


def _read(
    recording: AnyRecording, topic: str, results: list[str], span: tuple[int, int]
) -> Iterator[Message]:
    if topic in recording.outputs:
        yield from excerpt(recording, [topic, *results], span)
        return
    with tempfile.TemporaryDirectory() as scratch:
        specs = plan_fusion(recording, Path(scratch))
        workers = {spec.name: cast(Worker, make_part(spec)) for spec in specs}
    inputs = [each for each in recording.outputs if any(each in w.inputs for w in workers.values())]
    yield from InOrder(workers, results).run(excerpt(recording, [*inputs, *results], span))


def _after_results(messages: Iterable[Message], overlays: Overlays | None) -> Iterator[Image]:
    """Yields each picture once `overlays` has taken the results that belong to it."""
    waiting = deque[Image]()
    for message in messages:
        while waiting and message.stamp_ns > waiting[0].stamp_ns + _RESULTS_WAIT_NS:
            yield waiting.popleft()
        if isinstance(message, Image):
            waiting.append(copy.deepcopy(message))  # Its worker may reuse the data.
        elif overlays:
            overlays.update(message)
    yield from waiting
