"""Lists labelled clips, and computes their video and audio features."""

import heapq
import logging
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2

from fusenode.activity.features.backbone import Backbones
from fusenode.activity.features.extractor import SensorInput, StampedPicture, StampedSound, observe
from fusenode.activity.features.windows import Clip, Observations
from fusenode.capture.files.media import AudioFile, VideoFile, has_video
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress
from fusenode.media.suffixes import IMAGE_SUFFIXES
from fusenode.recognizers.activity.cache import entry_for, load, store
from fusenode.recognizers.folders import entries, label_of
from fusenode.recognizers.media import read_pictures, read_sound_blocks
from fusewire import topics

log = logging.getLogger(__name__)

MAX_CLIP_S = 600
DEFAULT_GROUP = r"(?i)(?:^|[_ -])(g\d+)(?:[_ -]|$)"
_NOT_MEDIA = {".txt", ".md", ".csv", ".tsv", ".json", ".ini", ".db", ".heic", *IMAGE_SUFFIXES}


class ClipFile(NamedTuple):
    path: Path
    label: str
    group: str


def list_clips(data: str | Path, group: str = DEFAULT_GROUP) -> list[ClipFile]:
    """Lists DATA/<label>/<clips>.

    Clips of one label are in the same group if the pattern `group` finds the same text in their
    names. A clip in which it finds nothing is a group of its own.
    """
    try:
        pattern = re.compile(group)
    except re.error as error:
        raise InputError(f"{group!r} is not a regular expression: {error}; correct it") from None
    clips, folders = [], list(filter(Path.is_dir, entries(Path(data))))
    for folder in folders:
        for path in media_files(folder):
            found = pattern.search(path.stem)
            name = found[found.lastindex or 0] if found else path.name
            clips.append(ClipFile(path, label_of(folder.name), f"{folder.name}/{name}"))
    if not clips:
        raise InputError(
            f"{data} has no clips in folders of its own; lay it out as DATA/<label>/<clips>"
        )
    labels = {clip.label for clip in clips}
    for folder in folders:
        if label_of(folder.name) not in labels:
            log.warning("skipped %s, as no clip lies directly in it", folder)
        elif inner := next(filter(Path.is_dir, entries(folder)), None):
            log.warning("skipped %s; move any clips in it up to %s", inner, folder)
    return clips


def media_files(folder: Path) -> list[Path]:
    return [p for p in entries(folder) if p.is_file() and p.suffix.lower() not in _NOT_MEDIA]


def read_stimuli(path: Path) -> Iterator[SensorInput]:
    """Gives pictures and sound in the order of their stamps. A file may lack either."""
    try:
        blocks = read_sound_blocks(path)
    except InputError:
        if not has_video(path):
            raise
        blocks = iter(())
    pictures = (StampedPicture(*each) for each in read_pictures(path))
    sounds = (StampedSound(block.stamp_ns, block.data, block.rate_hz) for block in blocks)
    return heapq.merge(pictures, sounds, key=lambda stimulus: stimulus.stamp_ns)


def duration_s(path: Path) -> float:
    track = (
        VideoFile(topics.CAMERA, str(path)) if has_video(path) else AudioFile(topics.MIC, str(path))
    )
    return (track.duration_ns or 0) / 1e9


def embed_clips(
    files: Sequence[ClipFile],
    backbones: Backbones,
    cache: Path | None = None,
    progress: Progress = no_progress,
) -> list[Clip]:
    """Uses as many threads as OpenCV may. A damaged or overlong clip is logged and skipped."""
    clips, pool = [], ThreadPoolExecutor(cv2.getNumThreads())
    try:
        pending = [(file, pool.submit(_embed, file.path, backbones, cache)) for file in files]
        for done, (file, observations) in enumerate(pending, 1):
            try:
                clips.append(Clip(file.label, file.group, observations.result()))
            except InputError as error:
                log.warning("skipped a clip: %s", error)
            progress("embedding clips", done, len(files))
    finally:
        pool.shutdown(cancel_futures=True)
    if not clips:
        raise InputError("no clip could be used; see the reasons above")
    return clips


def _embed(path: Path, backbones: Backbones, cache: Path | None) -> Observations:
    if duration_s(path) > MAX_CLIP_S:
        raise InputError(f"{path} is over the limit of {MAX_CLIP_S} s; cut it into shorter files")
    entry = entry_for(path, backbones, cache) if cache else None
    if entry and (cached := load(entry)):
        return cached
    observations = observe(backbones, read_stimuli(path))
    if not any(observations.values()):
        raise InputError(f"{path} has no usable video or sound; check that it plays")
    if entry:
        store(entry, observations)
    return observations
