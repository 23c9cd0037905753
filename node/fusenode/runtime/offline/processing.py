"""`fusenode process`: runs the workers on one recording, and writes a folder of results."""

import contextlib
import inspect
import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from fusenode.core.description import alignment_topic, sensor_topics
from fusenode.core.errors import InputError
from fusenode.core.files import remove_partial_files
from fusenode.core.parts import Worker
from fusenode.recording.foreign import AnyRecording, open_recording
from fusenode.recording.replay import excerpt, span_ns
from fusenode.runtime.calling import explain
from fusenode.runtime.loading import make_part, part_class
from fusenode.runtime.offline.job import Job, Settings
from fusenode.runtime.offline.overlap import read_ahead
from fusenode.runtime.offline.results import write_results
from fusenode.runtime.offline.runners import AsRecorded, InOrder
from fusenode.runtime.planning.description import describe
from fusenode.runtime.planning.playback import Playback, plan_playback
from fusewire import Audio, Hypothesis, Image, Message, topics

log = logging.getLogger(__name__)


def run_job(job: Job, progress: Callable[[float], object] = lambda share: None) -> str | None:
    """Runs a job, and returns a line about what went wrong, or None.

    It raises nothing, so one bad recording cannot stop a batch. `progress` gets the share that is
    done, from 0 to 1.
    """
    try:
        with tempfile.TemporaryDirectory() as scratch:
            _process(job, Path(scratch), progress)
    except Exception as error:
        problem = explain(error)
        return problem if str(job.recording) in problem else f"{job.recording}: {problem}"
    return None


def _process(job: Job, scratch: Path, progress: Callable[[float], object]) -> None:
    asked = job.settings
    recording = open_recording(job.recording, asked.bag_topics)
    playback = plan_playback(
        *(recording, asked.launch_file, asked.options, scratch),
        start_s=asked.start_s,
        is_offline=True,
        as_recorded=asked.as_recorded,
    )
    start_ns, end_ns = span = span_ns(recording, asked.start_s, asked.end_s)
    node = describe(playback.launch, replace(playback.routing, streams=(), fused=()), {})
    node["launch"].pop("fusion", None)  # it names the scratch folder, which differs each time
    with contextlib.chdir(playback.folder):
        used = [asked.launch_file, *_files_of(playback)]
    receipt = job.receipt([str(path) for path in used if path and Path(path).parent != scratch])
    remove_partial_files(job.folder)
    job.write_receipt(receipt, done=False)
    with contextlib.chdir(playback.folder):
        write_results(
            _run_workers(recording, playback, span, asked),
            job.folder,
            node,
            recorded_sound(recording, span),
            lambda stamp_ns: progress((stamp_ns - start_ns) / max(end_ns - start_ns, 1)),
        )
    job.write_receipt(receipt, done=True)


def recorded_sound(recording: AnyRecording, span: tuple[int, int]) -> Iterator[Audio]:
    """Yields the first microphone's sound."""
    named = [stream["topic"] for stream in recording.node["streams"].values()]
    for topic in (*named, *recording.outputs):
        if recording.outputs.get(topic) is Audio:
            yield from cast(Iterator[Audio], excerpt(recording, [topic], span))
            return


def _files_of(playback: Playback) -> Iterator[str | None]:
    """Yields the files that the results depend on, including the plug-ins' modules."""
    yield from (recognizer.model for recognizer in playback.routing.recognizers)
    if fusion := playback.launch.fusion:
        yield from (*fusion.calibrations, fusion.reference)
    yield from (inspect.getfile(part_class(spec)) for spec in playback.workers if spec.folder)


def _run_workers(
    recording: AnyRecording, playback: Playback, span: tuple[int, int], asked: Settings
) -> Iterator[Message]:
    specs = {spec.name: spec for spec in playback.workers}

    def make(name: str) -> Worker:
        worker = cast(Worker, make_part(specs[name]))
        worker.subscribed = [t for t in worker.outputs if asked.variance or t != topics.VARIANCE]
        return worker

    if not asked.as_recorded:
        workers = {name: make(name) for name in specs}
        results = _kept_results(recording, workers)
        wanted = [*_inputs_of([*workers.values()], playback.played), *results]
        yield from InOrder(workers, results).run(read_ahead(excerpt(recording, wanted, span)))
        return
    traces = {name: topics.trace_of(name) for name in specs if name != "alignment"}
    if untraced := [name for name, topic in traces.items() if topic not in recording.outputs]:
        raise InputError(f"it holds no decisions of {untraced[0]}; leave --as-recorded out")
    workers = {name: make(name) for name in traces}
    remade = {t for w in workers.values() for t, kind in w.outputs.items() if kind is Image}
    wanted = _inputs_of([*workers.values()], [t for t in recording.outputs if t not in remade])
    results = _kept_results(recording, workers)
    runner = AsRecorded(workers, make, results)
    for message in runner.run(excerpt(recording, [*wanted, *results, *traces.values()], span)):
        if asked.variance or message.topic != topics.VARIANCE:
            yield message
    for name, reason in runner.differences.items():
        log.warning("%s may differ from the live run: %s", name, reason)


def _kept_results(recording: AnyRecording, workers: Mapping[str, Worker]) -> list[str]:
    """Returns the recorded results that no worker makes again, such as a plug-in's."""
    parts = recording.node["parts"].values()
    made_live = {topic for part in parts if part["role"] == "worker" for topic in part["outputs"]}
    made_again = {topic for worker in workers.values() for topic in worker.outputs}
    # An alignment that is not made again is an input, and not a result.
    made_again.update(map(alignment_topic, sensor_topics(recording.node)))
    results = [
        topic
        for topic, kind in recording.outputs.items()
        if (kind is Hypothesis or topic in made_live)
        and not (topic in made_again or topic.startswith("node/"))
    ]
    if not workers and not results:
        raise InputError("there is no worker to run on it; give --model or --launch")
    return results


def _inputs_of(workers: Sequence[Worker], available: Sequence[str]) -> list[str]:
    return [topic for topic in available if any(topic in worker.inputs for worker in workers)]
