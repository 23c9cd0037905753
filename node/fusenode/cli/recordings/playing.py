"""The options that `replay` and `process` share."""

from typing import Annotated

from typer import Option

RECORDING_HELP = "An MCAP file or a ROS bag. NAME.mcap stands for all files of a split recording."

Start = Annotated[float, Option(min=0, max=1e9, metavar="S", help="Skip this many seconds.")]
End = Annotated[float | None, Option(min=0, max=1e9, metavar="S", help="Stop at this second.")]
LaunchFile = Annotated[
    str | None, Option(metavar="LAUNCH.toml", help="Run its workers, not the recorded ones.")
]
BagTopic = Annotated[str | None, Option(metavar="TOPIC", help="This sensor's topic in a ROS bag.")]


def bag_topics(
    camera: BagTopic = None, ir: BagTopic = None, mic: BagTopic = None, depth: BagTopic = None
) -> dict[str, str]:
    """Maps the usual sensors' topics to the topics of the bag that the user chose for them."""
    from fusenode.core.sensors import USUAL_STREAMS

    by_kind = {"camera": camera, "thermal": ir, "microphone": mic, "depth": depth}
    return {USUAL_STREAMS[kind].topic: name for kind, name in by_kind.items() if name}
