"""Small models of both kinds, and some clips that they have not heard, made once for all tests."""

from functools import cache, partial
from importlib.util import find_spec

import numpy as np

from fusenode import SpeechRecognizer, TrainingClip, build_speech, read_grammar, train_speech
from fusenode.recognizers.media import read_pictures, read_sound
from fusenode.recognizers.speech.evaluation import Noise, WordErrorCounts
from fusenode.recognizers.speech.labels import read_labels
from testbed.needs import REPOSITORY, missing, shared_data

GRAMMAR = REPOSITORY / "examples" / "grid.jsgf"
RATE_HZ = 16_000


@cache
def clips(split, step=1):
    return [
        TrainingClip(name, text, *read_sound(path, 60), partial(read_pictures, path))
        for name, path, text in read_labels(shared_data("av-speech/grid-s1"), split)[::step]
    ]


@cache
def model():
    return train_speech(clips("train", 4), read_grammar(GRAMMAR), other_speakers=False)


@cache
def built():
    """It has no second pass, which tests/speech/second_pass covers."""
    if not find_spec("pocketsphinx"):
        missing("needs the extra `speech`")
    return build_speech(read_grammar(GRAMMAR), whisper=None)


@cache
def taught():
    """The built model after two and a half minutes of listening."""
    recognizer = SpeechRecognizer(built(), learn=True)
    for clip in clips("train", 14):
        recognise(recognizer, clip.samples, clip.pictures())
    return recognizer.model


@cache
def word_errors(model, streams="fused", sound=lambda clip: clip.samples):
    """Of 102 words."""
    recognizer, tally = SpeechRecognizer(model, streams), WordErrorCounts()
    for clip in clips("dev", 3):
        heard = commands(recognise(recognizer, sound(clip), film(clip)))
        tally.add(clip.transcript, " ".join(heard).split())
    return tally.errors


@cache
def film(clip):
    return list(clip.pictures())


def in_babble(clip, snr_db):
    babble = Noise(shared_data("av-speech/noise/coffee-shop.flac"))
    return babble.added_to(clip, snr_db, clip.name)


def recognise(recognizer, samples, pictures=(), chunk=None, rate_hz=RATE_HZ):
    """Every hypothesis. A picture is given just before the chunk in which it falls."""
    hypotheses, waiting, chunk = [], list(pictures)[::-1], chunk or len(samples)
    for start in range(0, len(samples), chunk):
        while waiting and waiting[-1][0] * rate_hz < (start + chunk) * 10**9:
            recognizer.see(*waiting.pop()[::-1])
        hypotheses += recognizer.hear(samples[start : start + chunk], rate_hz)
    return hypotheses + recognizer.finish()


def commands(hypotheses):
    return [each.text for each in hypotheses if each.is_command]


def room_tone(clip, duration_s):
    quiet = clip.samples[800:4800]
    return np.resize(np.concatenate([quiet, quiet[::-1]]), int(duration_s * RATE_HZ))
