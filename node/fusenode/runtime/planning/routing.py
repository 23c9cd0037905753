"""Decides which streams fusion and each recogniser read.

The short tables and the named ones become the same thing here, so that the rest of the planning
needs no special case for either.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.recognizers import RecognizerKind, kind_named, kind_of_model
from fusenode.core.sensors import USUAL_STREAMS, Stream, first_stream, stream_named
from fusenode.imaging.fusion import MAX_IMAGERS
from fusenode.runtime.planning.launch import Rig
from fusewire import topics

FUSED_KINDS = ("camera", "thermal")


@dataclass(frozen=True)
class RoutedRecognizer:
    """A recogniser and its inputs. Its `kind` is None if only another host can read its model."""

    name: str
    is_local: bool
    kind: RecognizerKind | None = None
    model: str | None = None
    inputs: Sequence[Stream] = ()
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Routing:
    """The streams of one rig and their readers, on all hosts.

    Attributes:
        streams: Every sensor's stream.
        fused: The streams that fusion waits for. Fusion does not run if there are none.
        imagers: The topics that fusion reads: the one that gives the view, and then those that
            are aligned to it. Of only two, either may be None.
        recognizers: Every recogniser that is known on this host.
    """

    streams: Sequence[Stream]
    fused: Sequence[Stream]
    imagers: Sequence[str | None]
    recognizers: Sequence[RoutedRecognizer]

    @property
    def others(self) -> list[Stream]:
        """The streams that are aligned to the first. A missing one is the usual thermal camera."""
        by_topic: dict[str | None, Stream] = {stream.topic: stream for stream in self.fused}
        return [by_topic.get(topic, USUAL_STREAMS["thermal"]) for topic in self.imagers[1:]]


def streams_of(rig: Rig) -> list[Stream]:
    """Returns the stream of each sensor in the rig's tables."""
    return [
        Stream(name, sensor.kind, topics.stream_of(name, sensor.kind))
        for name, sensor in rig.all_sensors.items()
    ]


def route_live(rig: Rig, is_local: Callable[[str], bool] = lambda name: True) -> Routing:
    """Routes the rig's own sensors. `is_local` and the errors are as for `route`."""
    streams = streams_of(rig)
    fused = [first_stream(streams, kind) for kind in FUSED_KINDS]
    declared = [stream for stream in fused if stream in streams]
    # With a [fusion] table, a plug-in or another program is expected to publish what is missing.
    if rig.fusion and (rig.sources or not declared):
        declared = [stream for stream in fused if _is_available(stream, streams)]
    return route(rig, streams, declared, is_local)


def route(
    rig: Rig,
    streams: Sequence[Stream],
    fused: Sequence[Stream],
    is_local: Callable[[str], bool] = lambda name: True,
) -> Routing:
    """Connects `streams` to the rig's fusion and recognisers.

    Args:
        rig: The rig's tables, for all hosts.
        streams: What its sensors publish, or what a recording holds.
        fused: What to fuse unless `[fusion] inputs` says otherwise.
        is_local: Takes a name as in a host's `runs`, and says whether this host runs it.

    Raises:
        InputError: If an input is unknown or unsuitable, or a local model cannot be read.
    """
    if names := rig.fusion and rig.fusion.inputs:
        try:
            fused = _checked_for_fusion([stream_named(name, streams) for name in names])
        except InputError as error:
            raise InputError(f"fusion.inputs: {error}") from None
    imagers: list[str | None] = [stream.topic for stream in fused]
    if len(fused) == 1:
        # By default, fusion also takes the missing picture from a program that publishes it.
        is_view = fused[0].kind == "camera"
        usual = USUAL_STREAMS["thermal" if is_view else "camera"]
        missing = usual.topic if not names and _is_available(usual, streams) else None
        imagers.insert(1 if is_view else 0, missing)
    streams = list(dict.fromkeys([*streams, *fused]))
    recognizers = [*_short_recognizers(rig, streams, is_local), *_named(rig, streams, is_local)]
    taken = [recognizer.name for recognizer in recognizers]
    if twice := next((name for name in taken if taken.count(name) > 1), None):
        raise InputError(
            f"two parts are called {twice!r}; give each model a [recognizers.NAME] of its own"
        )
    return Routing(streams, fused, imagers, recognizers)


def _is_available(stream: Stream, streams: Sequence[Stream]) -> bool:
    """A usual name, such as `ir`, may have been given to a sensor of another kind."""
    return all(other == stream or other.name != stream.name for other in streams)


def _checked_for_fusion(fused: list[Stream]) -> list[Stream]:
    if wrong := [stream.name for stream in fused if stream.kind not in FUSED_KINDS]:
        raise InputError(f"only cameras and thermal cameras can be fused; remove {wrong[0]!r}")
    if len(set(fused)) < len(fused):
        raise InputError("a sensor is named twice; name each once")
    if len(fused) > MAX_IMAGERS:
        raise InputError(f"at most {MAX_IMAGERS} sensors can be fused; remove {fused[-1].name!r}")
    if len(fused) > 1 and fused[0].kind != "camera":
        raise InputError("the first sensor gives the view and the colour; put a camera first")
    return fused


def _named(
    rig: Rig, streams: Sequence[Stream], is_local: Callable[[str], bool]
) -> Iterator[RoutedRecognizer]:
    for name, table in rig.recognizers.items():
        try:
            kind = kind_of_model(table.model) if table.model else kind_named(table.kind or "")
            inputs = kind.select_inputs(table.model, table.inputs, streams)
            yield RoutedRecognizer(name, is_local(name), kind, table.model, inputs, table.options)
        except InputError as error:
            if is_local(name):
                raise InputError(f"recognizers.{name}: {error}") from None
            yield RoutedRecognizer(name, is_local=False)


def _short_recognizers(
    rig: Rig, streams: Sequence[Stream], is_local: Callable[[str], bool]
) -> Iterator[RoutedRecognizer]:
    """Each of `models` is named after its kind, and takes its options from that kind's table."""
    found: list[tuple[RecognizerKind, str | None, bool]] = []
    for path in rig.models:
        try:
            found.append((kind_of_model(path), path, is_local(Path(path).name)))
        except InputError:
            if is_local(Path(path).name):
                raise
    if rig.objects and is_local("objects") and all(kind.name != "objects" for kind, *_ in found):
        found.append((kind_named("objects"), None, True))  # it is taught while it runs
    for kind, model, runs_here in found:
        table = {"objects": rig.objects, "speech": rig.speech}.get(kind.name)
        topic = getattr(table, "topic", None)
        inputs = kind.select_inputs(model, topic and [topic], streams)
        options = table.options if table else {}
        yield RoutedRecognizer(kind.name, runs_here, kind, model, inputs, options)
