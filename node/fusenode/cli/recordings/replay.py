"""`fusenode replay`."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from fusenode.cli import options
from fusenode.cli.groups import with_groups
from fusenode.cli.recordings import playing
from fusenode.core.errors import InputError

_KEYS = {" ": "toggle", "p": "toggle", "s": "step", ".": "step"}


@with_groups(node=options.node_table, bag_topics=playing.bag_topics, fusion=options.fusion_table)
def replay(
    recording: Annotated[Path, Argument(help=playing.RECORDING_HELP)],
    rate: Annotated[
        str, Option(metavar="X|max", help="Times real time, or as fast as the subscribers take it.")
    ] = "1",
    start: playing.Start = 0,
    end: playing.End = None,
    paused: Annotated[bool, Option("--paused", help="Start paused.")] = False,
    launch: playing.LaunchFile = None,
    *,
    node: dict[str, Any],
    bag_topics: dict[str, str],
    fusion: dict[str, Any],
) -> None:
    """Play a recording through a node. Space pauses, and s steps one frame."""
    from fusenode.cli.recordings.key_presses import listening_to_keys
    from fusenode.cli.recordings.remote_control import listen_to_requests
    from fusenode.recording.foreign import open_recording
    from fusenode.recording.replay import span_ns
    from fusenode.runtime.loading import PartSpec
    from fusenode.runtime.planning.launch_file import find_launch_file
    from fusenode.runtime.planning.plan import Plan
    from fusenode.runtime.planning.playback import plan_playback
    from fusenode.runtime.supervising.supervisor import Supervisor

    speed = _speed(rate)
    opened = open_recording(recording, bag_topics)
    given = node | {"fusion": fusion}
    with tempfile.TemporaryDirectory() as scratch:
        playback = plan_playback(
            opened,
            find_launch_file(launch) if launch else None,
            given,
            Path(scratch),
            start_s=start,
        )
        settings = {
            "path": str(recording.absolute()),
            "bag_topics": bag_topics,
            "played": playback.played,
            "rate": speed,
            "span": span_ns(opened, start, end),
            "paused": paused,
        }
        player = PartSpec("replay", "source", "fusenode.recording.replay:Replay", settings)
        plan = Plan(playback.launch, [*playback.workers, player], {"": playback.routing})
        supervisor = Supervisor(plan, lockstep=not speed)
        options.on_interrupt(supervisor.interrupt)
        tell = partial(supervisor.tell, "replay")
        listen_to_requests(supervisor.wait_for_endpoint, tell, loops=playback.launch.loop)
        with listening_to_keys(_KEYS, tell):
            succeeded = supervisor.run()
    raise Exit(0 if succeeded else 1)


def _speed(rate: str) -> float:
    """Parses --rate into a multiple of real time. It returns 0 for max."""
    if rate.lower() == "max":
        return 0.0
    try:
        if 0.001 <= (speed := float(rate.lower().removesuffix("x"))) <= 1000:
            return speed
    except ValueError:
        pass
    raise InputError(f"{rate!r} is no rate; give a number from 0.001 to 1000, or max")
