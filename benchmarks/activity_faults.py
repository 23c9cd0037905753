"""Clips with one sensor at fault, for activity_accuracy.py."""

from itertools import takewhile

import numpy as np

from fusenode.activity.features.extractor import StampedPicture, StampedSound, observe
from fusenode.activity.features.windows import AUDIO, VIDEO
from fusenode.recognizers.media import read_pictures, read_sound

LONGEST_S, NOISY_PICTURES_S, FRAME_NS, RATE_HZ = 30, 3, 10**8, 16_000
SHAPE = (240, 320, 3)
GRAIN_LEVELS = 100  # a standard deviation, of 255


def faulty_versions(backbones, files, clips, unseen):
    """For each clip, its observations by (modality, fault)."""
    rng = np.random.default_rng(0)
    dead = {key: observe(backbones, stream)[key[0]] for key, stream in dead_streams(rng).items()}
    grain = rng.normal(0, GRAIN_LEVELS, (7, *SHAPE)).astype(np.int16)
    for file, clip in zip(files, clips, strict=True):
        stranger = unseen[rng.integers(len(unseen))].observations
        streams = dead | {
            (VIDEO, "heavy noise added"): observe(backbones, grainy(file.path, grain))[VIDEO],
            (AUDIO, "noise added at 0 dB"): observe(backbones, hissing(file.path, rng))[AUDIO],
            **{(modality, "of an unseen class"): stranger[modality] for modality in stranger},
        }
        end_ns = clip.observations[VIDEO][-1].stamp_ns
        yield {
            key: {**clip.observations, key[0]: [o for o in streams[key] if o.stamp_ns <= end_ns]}
            for key in sorted(streams, reverse=True)
        }


def dead_streams(rng):
    stamps_ns, count = range(0, LONGEST_S * 10**9, FRAME_NS), LONGEST_S * RATE_HZ
    white = rng.normal(0, 0.1, count)
    pink = np.fft.irfft(np.fft.rfft(white) / np.sqrt(np.arange(count // 2 + 1) / 3000 + 0.1))
    return {
        (VIDEO, "black"): (StampedPicture(t, np.zeros(SHAPE, np.uint8)) for t in stamps_ns),
        (VIDEO, "noise"): (
            StampedPicture(t, rng.integers(0, 256, SHAPE, np.uint8)) for t in stamps_ns
        ),
        (AUDIO, "silence"): [StampedSound(0, np.zeros(count), RATE_HZ)],
        (AUDIO, "white noise"): [StampedSound(0, white, RATE_HZ)],
        (AUDIO, "pink noise"): [StampedSound(0, pink, RATE_HZ)],
    }


def grainy(path, grain):
    """The first seconds only, as each picture must be embedded anew."""
    early = takewhile(lambda each: each[0] < NOISY_PICTURES_S * 10**9, read_pictures(path))
    for n, (stamp_ns, pixels) in enumerate(early):
        yield StampedPicture(
            stamp_ns, (pixels + grain[n % len(grain)]).clip(0, 255).astype(np.uint8)
        )


def hissing(path, rng):
    samples, rate_hz = read_sound(path, 2 * LONGEST_S)
    return [StampedSound(0, (samples + rng.normal(0, samples.std(), samples.shape)) / 2, rate_hz)]
