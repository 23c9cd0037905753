"""Reads clips, and computes their video and audio features."""

import heapq
import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import cv2

from fusenode.activity.features.backbone import Backbones
from fusenode.activity.features.extractor import SensorInput, StampedPicture, StampedSound, observe
from fusenode.activity.features.windows import Clip, Observations, during, span_ns
from fusenode.activity.parameters import WINDOWS
from fusenode.capture.files.media import AudioFile, VideoFile, has_video
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress
from fusenode.imaging.pixels import as_thermal
from fusenode.imaging.thermal import ThermalConditioner
from fusenode.recognizers.activity.cache import entry_for, load, store
from fusenode.recognizers.activity.clip_list import ClipFile
from fusenode.recognizers.media import read_pictures, read_sound_blocks
from fusewire import topics

log = logging.getLogger(__name__)

MAX_CLIP_S = 3600


def read_stimuli(path: Path, *, thermal: bool = False) -> Iterator[SensorInput]:
    """Gives pictures and sound in the order of their stamps. A file may lack either."""
    try:
        blocks = read_sound_blocks(path)
    except InputError:
        if not has_video(path):
            raise
        blocks = iter(())
    pictures = (
        _thermal_pictures(path)
        if thermal
        else (StampedPicture(*each) for each in read_pictures(path))
    )
    sounds = (StampedSound(block.stamp_ns, block.data, block.rate_hz) for block in blocks)
    return heapq.merge(pictures, sounds, key=lambda stimulus: stimulus.stamp_ns)


def _thermal_pictures(path: Path) -> Iterator[StampedPicture]:
    conditioner = ThermalConditioner()
    for stamp_ns, pixels in read_pictures(path, "thermal"):
        yield StampedPicture(stamp_ns, conditioner.update(as_thermal(pixels)).image)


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
    *,
    thermal: bool = False,
) -> list[Clip]:
    """Uses as many threads as OpenCV may. A damaged or overlong file is logged and skipped."""
    clips, pool = list[Clip](), ThreadPoolExecutor(cv2.getNumThreads())
    try:
        pending = [
            (list(parts), pool.submit(_embed, path, backbones, cache, thermal))
            for path, parts in groupby(files, lambda file: file.path)
        ]
        for done, (parts, observations) in enumerate(pending, 1):
            try:
                clips += _cut(observations.result(), parts)
            except InputError as error:
                log.warning("skipped a clip: %s", error)
            progress("embedding clips", done, len(pending))
    finally:
        pool.shutdown(cancel_futures=True)
    if not clips:
        raise InputError("no clip could be used; see the reasons above")
    return clips


def _cut(observations: Observations, parts: Sequence[ClipFile]) -> Iterator[Clip]:
    last_ns = span_ns(observations)[1]
    for part in parts:
        start_ns = part.start_s * 1e9
        if not start_ns or start_ns + WINDOWS.length_ns / 2 <= last_ns:
            yield Clip(part.label, part.group, during(observations, start_ns, part.end_s * 1e9))
        elif part.end_s < math.inf:
            log.warning(
                "skipped %r at %g s, as %s ends at %.1f s",
                part.label,
                part.start_s,
                part.path,
                last_ns / 1e9,
            )


def _embed(path: Path, backbones: Backbones, cache: Path | None, thermal: bool) -> Observations:
    if duration_s(path) > MAX_CLIP_S:
        raise InputError(f"{path} is over the limit of {MAX_CLIP_S} s; cut it into shorter files")
    entry = entry_for(path, backbones, cache, thermal=thermal) if cache else None
    if entry and (cached := load(entry)):
        return cached
    observations = observe(backbones, read_stimuli(path, thermal=thermal))
    if not any(observations.values()):
        raise InputError(f"{path} has no usable video or sound; check that it plays")
    if entry:
        store(entry, observations)
    return observations
