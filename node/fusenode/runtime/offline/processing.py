"""`fusenode process`: workers over one recording, into a folder of results."""

import copy
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, cast

from fusenode.errors import InputError
from fusenode.files import replacing
from fusenode.imaging.pixels import as_visible
from fusenode.outputs.files import open_video
from fusenode.parts import Worker
from fusenode.recording.foreign import AnyRecording
from fusenode.recording.replay import excerpt
from fusenode.recording.writer import RecordingWriter
from fusenode.runtime.loading import make_part
from fusenode.runtime.offline.job import HYPOTHESES, MCAP, VIDEO
from fusenode.runtime.offline.overlap import read_ahead, writing_behind
from fusenode.runtime.offline.runners import AsRecorded, InOrder
from fusenode.runtime.planning.playback import Playback
from fusewire import Hypothesis, Image, Message, topics
from fusewire.ros import cdr

log = logging.getLogger(__name__)

_NOMINAL_RATE_HZ = 30  # each frame has its own time


def run_workers(
    recording: AnyRecording,
    playback: Playback,
    span: tuple[int, int],
    *,
    as_recorded: bool,
    variance: bool,
) -> Iterator[Message]:
    specs = {spec.name: spec for spec in playback.workers}
    if not specs:
        raise InputError("there is no worker to run on it; give --model or --launch")

    def make(name: str) -> Worker:
        worker = cast(Worker, make_part(specs[name]))
        worker.subscribed = [t for t in worker.outputs if variance or t != topics.VARIANCE]
        return worker

    if not as_recorded:
        workers = {name: make(name) for name in specs}
        wanted = _inputs_of([*workers.values()], playback.played)
        yield from InOrder(workers).run(read_ahead(excerpt(recording, wanted, span)))
        return
    traces = {name: topics.trace_of(name) for name in specs if name != "alignment"}
    if untraced := [name for name, topic in traces.items() if topic not in recording.outputs]:
        raise InputError(f"it holds no decisions of {untraced[0]}; leave --as-recorded out")
    workers = {name: make(name) for name in traces}
    remade = {t for w in workers.values() for t, kind in w.outputs.items() if kind is Image}
    wanted = _inputs_of([*workers.values()], [t for t in recording.outputs if t not in remade])
    runner = AsRecorded(workers, make)
    for message in runner.run(excerpt(recording, [*wanted, *traces.values()], span)):
        if variance or message.topic != topics.VARIANCE:
            yield message
    for name, reason in runner.doubts.items():
        log.warning("%s may differ from the live run: %s", name, reason)


def write_results(
    outputs: Iterator[Message],
    folder: Path,
    node: dict[str, object],
    progress: Callable[[int], object],
) -> None:
    """The files appear only when all are whole."""
    with ExitStack() as files:
        recording_path, lines_path = (
            files.enter_context(replacing(folder / name)) for name in (MCAP, HYPOTHESES)
        )
        recording_path.unlink()
        recording = files.enter_context(closing(RecordingWriter(recording_path, node, {})))
        lines = files.enter_context(lines_path.open("w", encoding="utf-8"))
        add_frame: Callable[[float, Any], None] | None = None
        first_ns = 0

        def write(message: Message) -> None:
            nonlocal add_frame, first_ns
            recording.write(message)
            if isinstance(message, Hypothesis):
                plain = json.loads(cdr.fields(message)[1]["data"])
                print(json.dumps({"topic": message.topic, **plain}), file=lines)
            elif isinstance(message, Image) and message.topic == topics.FUSED:
                if add_frame is None:
                    video = open_video(folder / VIDEO, _NOMINAL_RATE_HZ, preset="ultrafast")
                    add_frame, first_ns = files.enter_context(video), message.stamp_ns
                add_frame((message.stamp_ns - first_ns) / 1e9, as_visible(message.data))
            progress(message.stamp_ns)

        with writing_behind(write) as hand_over:
            for message in outputs:
                hand_over(copy.deepcopy(message))  # its worker may reuse the data
    if add_frame is None:
        (folder / VIDEO).unlink(missing_ok=True)  # an earlier run's


def _inputs_of(workers: Sequence[Worker], available: Sequence[str]) -> list[str]:
    return [topic for topic in available if any(topic in worker.inputs for worker in workers)]
