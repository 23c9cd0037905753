"""Writes the results of `process`: a recording, a video and JSON Lines."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from fusenode.core.files import replacing
from fusenode.imaging.pixels import as_visible
from fusenode.media.aac import SoundBlock
from fusenode.media.video_file import VideoWriter, open_video
from fusenode.recording.writer import RecordingWriter
from fusenode.runtime.offline.job import HYPOTHESES, MCAP, VIDEO
from fusenode.runtime.offline.overlap import writing_behind
from fusewire import Audio, Hypothesis, Image, Message, topics
from fusewire.codec import fit_for_json

_NOMINAL_RATE_HZ = 30  # each frame has its own time


def write_results(
    outputs: Iterator[Message],
    folder: Path,
    node: dict[str, object],
    sound: Iterable[Audio],
    progress: Callable[[int], object],
) -> None:
    """Writes `outputs` into `folder`. The files appear only when all of them are complete.

    `node` is the description to store in the recording, and `sound` goes into the video.
    `progress` gets each message's stamp.
    """
    with ExitStack() as files:
        recording_path, lines_path = (
            files.enter_context(replacing(folder / name, private=True))
            for name in (MCAP, HYPOTHESES)
        )
        recording_path.unlink()
        recording = files.enter_context(closing(RecordingWriter(recording_path, node, {})))
        lines = files.enter_context(lines_path.open("w", encoding="utf-8"))
        video: VideoWriter | None = None
        first_ns = 0

        def write(message: Message) -> None:
            nonlocal video, first_ns
            recording.write(message)
            if isinstance(message, Hypothesis):
                print(
                    json.dumps({"topic": message.topic, **fit_for_json(message.data)}), file=lines
                )
            elif isinstance(message, Image) and message.topic == topics.FUSED:
                if video is None:
                    first_ns = message.stamp_ns
                    blocks = (
                        SoundBlock((each.stamp_ns - first_ns) / 1e9, each.data, each.rate_hz)
                        for each in sound
                    )
                    video = files.enter_context(
                        open_video(
                            folder / VIDEO,
                            _NOMINAL_RATE_HZ,
                            "ultrafast",
                            sound=blocks,
                            private=True,
                        )
                    )
                video.add((message.stamp_ns - first_ns) / 1e9, as_visible(message.data))
            progress(message.stamp_ns)

        with writing_behind(write) as hand_over:
            for message in outputs:
                hand_over(copy.deepcopy(message))  # its worker may reuse the data
    if video is None:
        (folder / VIDEO).unlink(missing_ok=True)  # an earlier run's
