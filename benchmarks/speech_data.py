"""What the speech benchmarks share. Run them with OMP_NUM_THREADS=1."""

import argparse

import cv2
import numpy as np
from measure import DATA, GRAMMAR

from fusenode.recognizers.media import read_sound
from fusenode.recognizers.speech.evaluation import Noise, commands_heard
from fusenode.recognizers.speech.labels import read_labels

SPEECH = DATA / "av-speech"
GRID, OTHERS = SPEECH / "grid-s1", SPEECH / "grid-other-speakers"
NOISES = ("coffee-shop", "city", "train", "boat")
RATE_HZ = 16_000

cv2.setNumThreads(1)


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", help="for examples/grid.jsgf")
    parser.add_argument("--split", default="test")
    return parser


def arguments(description, parts=()):
    parser = argument_parser(description)
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    return parser.parse_args()


def clips(folder, split):
    """(label, sound) pairs."""
    return [(label, read_sound(label.path, 60)) for label in read_labels(folder, split)]


def noise(name):
    return Noise(SPEECH / "noise" / f"{name}.flac")


def words_heard(recognizers, sounds, pictures):
    """For each recogniser, the words of the commands that it accepts in its sound."""
    heard = commands_heard(recognizers, sounds, RATE_HZ, pictures)
    return [[word.word for each in commands for word in each.words] for commands in heard]


class Pocketsphinx:
    """Its stock model, which has never heard these speakers, with the same grammar."""

    def __init__(self, jsgf=GRAMMAR):
        from pocketsphinx import Decoder

        self._decoder = Decoder(
            jsgf=str(jsgf),
            beam=1e-100,
            wbeam=1e-80,
            pbeam=1e-100,
            bestpath=False,
            loglevel="FATAL",
        )

    def words(self, samples):
        scaled = samples / max(np.abs(samples).max(), 1) * 32767
        self._decoder.start_utt()
        self._decoder.process_raw(scaled.astype(np.int16).tobytes(), full_utt=True)
        self._decoder.end_utt()
        hypothesis = self._decoder.hyp()
        return hypothesis.hypstr.split() if hypothesis else []
