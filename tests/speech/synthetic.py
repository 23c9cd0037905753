"""A synthetic talker and models of both kinds, for tests that need no data set and no extra.

The voice is the demo's. The face is drawn, and its mouth opens with the voice's loudness.
"""

import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import soxr

from fusenode import Grammar, SpeechModel, TrainingClip, train_speech
from fusenode.speech.phone_models.learned_statistics import LearnedStatistics
from tests.stored.write import FRAME_HZ, HERE, RATE_HZ, SAID, VOICE, face

PHRASES = SAID


@cache
def _voice():
    with av.open(VOICE) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    return soxr.resample(samples, 48_000, RATE_HZ)


def say(phrase, pace=1.0, noise=0.0003):
    """Returns the samples, and the (stamp_ns, picture) pairs."""
    speech = _voice()[5 * RATE_HZ * PHRASES.index(phrase) :][: 3 * RATE_HZ]
    speech = soxr.resample(speech, RATE_HZ * pace, RATE_HZ)
    blocks = np.resize(speech, (len(speech) * FRAME_HZ // RATE_HZ, RATE_HZ // FRAME_HZ))
    openings_px = 6 * np.sqrt(blocks.std(axis=1) / blocks.std(axis=1).max())
    pictures = [(n * 10**9 // FRAME_HZ, face(round(px))) for n, px in enumerate(openings_px)]
    hiss = np.random.default_rng(round(pace * 1000)).normal(0, noise, blocks.size)
    return blocks.ravel() + hiss, pictures


def clip(phrase, pace=1.0):
    samples, pictures = say(phrase, pace)
    return TrainingClip(f"{phrase} at {pace}", phrase, samples, RATE_HZ, lambda: pictures)


@cache
def word_model():
    clips = [clip(phrase, pace) for phrase in PHRASES for pace in (0.94, 0.98, 1.02, 1.06)]
    return train_speech(clips, Grammar.from_text("\n".join(PHRASES)), other_speakers=False)


@cache
def phone_model():
    """A stored release's model for the same phrases, without what it had learned."""
    with (
        TemporaryDirectory() as folder,
        tarfile.open(HERE / "releases" / "0.1.0" / "files.tar.xz") as archive,
    ):
        archive.extractall(folder, filter="data")
        model = SpeechModel.load(Path(folder) / "models" / "speech-learned")
    return model.with_learned(LearnedStatistics.nothing(model.phones))
