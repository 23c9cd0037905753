"""`fusenode export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusenode.cli import options
from fusenode.cli.groups import with_groups
from fusenode.cli.recordings import playing
from fusenode.core.errors import InputError
from fusenode.core.progress import stage_progress
from fusenode.media.suffixes import VIDEO_OUTPUT_SUFFIXES


@with_groups(bag_topics=playing.bag_topics)
def export(
    recording: Annotated[Path, Argument(help=playing.RECORDING_HELP)],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.mp4", help="The video.")],
    overwrite: options.Overwrite = False,
    start: playing.Start = 0,
    end: playing.End = None,
    overlays: Annotated[
        bool, Option("--overlays", help="Draw the time, zones, alarms and what was recognised.")
    ] = False,
    picture: Annotated[
        str | None, Option(metavar="NAME", help="A sensor to show, instead of the fused picture.")
    ] = None,
    max_side: Annotated[
        int, Option(min=64, metavar="PIXELS", help="Scale larger pictures down to this.")
    ] = 1920,
    *,
    bag_topics: dict[str, str],
) -> None:
    """Turn a recording, or a part of it, into a video with sound."""
    if output.suffix.lower() not in VIDEO_OUTPUT_SUFFIXES:
        raise InputError(f"{output} is not a name for a video; end it with .mp4")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists; choose another name, or give --overwrite")

    from fusenode.recording.foreign import open_recording
    from fusenode.recording.replay import span_ns
    from fusenode.runtime.offline import exporting

    opened = open_recording(recording, bag_topics)
    with stage_progress(lines=False) as progress:
        exporting.export(
            opened,
            output,
            span_ns(opened, start, end),
            picture=picture,
            overlays=overlays,
            max_side=max_side,
            progress=lambda share: progress("exporting", round(share * 1000), 1000),
        )
    print(output)
