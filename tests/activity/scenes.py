"""Made-up activities, and backbones small enough for quick tests."""

from functools import cache

import cv2
import numpy as np

from fusenode import ActivityModel
from fusenode.activity.features.backbone import Backbone, Backbones
from fusenode.activity.features.extractor import StampedPicture, StampedSound, observe
from fusenode.activity.features.windows import Clip
from fusenode.activity.training import train_classifier
from fusenode.recognizers.pretrained.graph import INPUT, Graph
from testbed.harness import texture, write_video

RATE_HZ, FRAME_HZ = 8000, 10
# The tint (BGR), the drift in pixels a frame, and the pitch in Hz.
ACTIVITIES = {
    "cooking": ((0.2, 0.3, 1), 2, 400),
    "<b>rowing": ((1, 0.3, 0.2), -2, 1100),
    "sweeping": ((0.2, 1, 0.3), 4, 2300),
}
STRANGE = ((1, 1, 1), -9, 3500)


def footage(activity, seed, seconds=2.5):
    """Frames, and int16 samples."""
    tint, drift, pitch_hz = ACTIVITIES.get(activity, activity)
    rng = np.random.default_rng(seed)
    scene = (cv2.cvtColor(texture(seed, (128, 96)), cv2.COLOR_GRAY2BGR) * tint).astype(np.uint8)
    frames = [np.roll(scene, n * drift, axis=1) for n in range(round(seconds * FRAME_HZ))]
    time_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    tone = np.sin(2 * np.pi * pitch_hz * rng.uniform(0.99, 1.01) * time_s)
    return frames, (8000 * tone + rng.normal(0, 200, len(tone))).astype(np.int16)


def room(way, seed):
    """Frames from a fixed camera, in which one person is falling, rising or walking."""
    rng = np.random.default_rng(seed)
    scene = cv2.cvtColor(texture(seed, (128, 96)), cv2.COLOR_GRAY2BGR) * rng.uniform(0.4, 1, 3)
    body = texture(seed + 100, (20, 36))[..., None] * rng.uniform(0.4, 1, 3)
    left, frames = rng.integers(10, 50), []
    for n in range(25):
        x, y = {"falling": (0, 2 * n), "rising": (0, 48 - 2 * n), "walking": (2 * n, 24)}[way]
        frames.append(frame := scene.astype(np.uint8))
        frame[y + 5 : y + 41, left + x : left + x + 20] = body
    return frames


def stimuli(frames, samples, start_s=0):
    """In the order of their stamps. Either may be None."""
    block = RATE_HZ // FRAME_HZ
    for n in range(len(frames) if samples is None else len(samples) // block):
        stamp_ns = round(start_s * 10**9) + n * 10**9 // FRAME_HZ
        if frames is not None:
            yield StampedPicture(stamp_ns, frames[n])
        if samples is not None:
            yield StampedSound(stamp_ns, samples[n * block : (n + 1) * block], RATE_HZ)


def write_clip(path, activity, seed, seconds=2.5):
    frames, samples = footage(activity, seed, seconds)
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, frames, FRAME_HZ, sound=samples[:, None])


@cache
def backbones():
    """The mean colour, and the mean spectrum."""
    video, audio = Graph({}), Graph({})
    colour = video.op("Flatten", video.op("GlobalAveragePool", INPUT))
    spectrum = audio.op("ReduceMean", INPUT, axes=[2], keepdims=0)
    return Backbones(
        Backbone("colour", video.finish([1, 3, 96, 128], colour)),
        Backbone("spectrum", audio.finish([1, 80, 50], spectrum)),
    )


def clip(label, seed, frames, samples):
    return Clip(label, f"{label}/{seed}", observe(backbones(), stimuli(frames, samples)))


@cache
def clips():
    return [clip(name, seed, *footage(name, seed)) for name in ACTIVITIES for seed in range(4)]


@cache
def model():
    return ActivityModel(backbones(), train_classifier(clips()).classifier)
