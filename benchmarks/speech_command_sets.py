"""The trials of `speech_commands.py`, for development or held out.

About a quarter of the talkers, and two synthetic voices, are held out. Of the single words every
second clip is, and of the coffee orders every third, so those two sets share speakers with their
development parts.
"""

import csv
import json
import zlib
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from measure import DATA, GRAMMAR
from speech_data import GRID, OTHERS, SPEECH, noise

from fusenode.recognizers.media import Sound
from fusenode.recognizers.speech.labels import read_labels, read_word_times
from testbed.voice_commands import RATE_HZ, espeak, in_hiss, load, mixed, narrow_band

COMMANDS = DATA / "voice-commands"
TEN_WORDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")
GRAMMARS = {
    "words": "\n".join(TEN_WORDS),
    "coffee": (COMMANDS / "barista/barista.jsgf").read_text(),
    "grid": GRAMMAR.read_text(),
    "robot": """public <command> = stop | robot (come here | turn (left | right) | follow me
        | go to bay (one | two | three | twelve | twenty) | open the gripper | slow down);""",
}
ROBOT_COMMANDS = (
    "stop",
    "robot come here",
    "robot turn left",
    "robot go to bay three",
    "robot go to bay twelve",
    "robot open the gripper",
    "robot slow down",
)
NEAR_MISSES = (
    "don't let the robot go to bay three",
    "robot, don't turn left",
    "Robert, come here",
    "robot go to bay twenty one",
    "robot go to bay thirteen",
    "stuff",
    "robot go to bay",
    "robot open the window",
    "the robot turned left",
    "robot turn left is what I said",
)
VOICES = {"dev": ("en-us", "en-gb", "en-us+f3", "en-gb-x-rp"), "test": ("en-gb+f2", "en-us+m3")}


class Trial(NamedTuple):
    samples: np.ndarray
    expected: str | dict | None  # the text, the slots, or None if there must be no command


def word_clips(split, wanted):
    with (COMMANDS / "words/labels.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if wanted(row["transcript"])]
    return [(COMMANDS / "words" / r["file"], r["transcript"]) for r in rows[split == "test" :: 2]]


def passages(split):
    return [
        path
        for path in sorted((COMMANDS / "talk").glob("*.opus"))
        if (zlib.crc32(path.name.split("-")[0].encode()) % 3 == 0) == (split == "test")
    ]


def orders(split):
    labels = json.loads((COMMANDS / "barista/labels.json").read_text()).items()
    return [
        (COMMANDS / "barista" / name, {slot: text.strip() for slot, text in label["slots"].items()})
        for number, (name, label) in enumerate(labels)
        if (number % 3 == 0) == (split == "test")
    ]


@cache
def kitchen():
    return load(COMMANDS / "barista/kitchen.flac")


def coffee(split, step):
    """Each order once, at 6, 9, ... 24 dB in turn."""
    for n, (path, slots) in enumerate(orders(split)[::step]):
        yield Trial(mixed(load(path), kitchen(), 6 + 3 * (n % 7), start=n * 50_000), slots)


def words(split, step, channel=lambda samples: samples):
    for path, word in word_clips(split, TEN_WORDS.__contains__)[::step]:
        yield Trial(channel(in_hiss(load(path))), word)


def other_words(split, step):
    for path, _ in word_clips(split, lambda word: word not in TEN_WORDS)[::step]:
        yield Trial(in_hiss(load(path)), None)


def talk(split, step):
    for path in passages(split)[::step]:
        yield Trial(in_hiss(load(path)), None)


def noises(_split, _step):
    for path in (COMMANDS / "barista/kitchen.flac", *sorted((SPEECH / "noise").glob("c*.flac"))):
        yield Trial(load(path), None)


def stop_over_talk(split, step):
    for (path, word), passage in list(
        zip(word_clips(split, "stop".__eq__), passages(split), strict=False)
    )[::step]:
        yield Trial(mixed(in_hiss(load(path), 2, 2), load(passage), 15, start=RATE_HZ), word)


def synthetic(split, step, sentences=ROBOT_COMMANDS):
    for voice, text in list(product(VOICES[split], sentences))[::step]:
        yield Trial(in_hiss(espeak(text, voice)), text if text in ROBOT_COMMANDS else None)


def grid(split, step, channel=lambda samples: samples, folder=GRID):
    for label in read_labels(folder, "test" if folder == OTHERS else split)[::step]:
        yield Trial(channel(0.5 * load(label.path)), label.transcript)


def broken_off(split, step):
    """GRID's talker stops after three to five of the six words."""
    times_s = read_word_times(GRID)
    for n, label in enumerate(read_labels(GRID, split)[::step]):
        said = load(label.path)[: round(times_s[label.path][4 - n % 3][1] * RATE_HZ)]
        yield Trial(in_hiss(0.5 * said, 0, 1.2), None)


def in_babble(samples, snr_db):
    return noise("coffee-shop").added_to(Sound(samples, RATE_HZ), snr_db, str(samples.sum()))


# Each has a grammar, and a function of the split and the step between the clips that are used.
SETS = {
    "coffee orders in kitchen noise": ("coffee", coffee),
    "ten words": ("words", words),
    "other words": ("words", other_words),
    "talk": ("words", talk),
    "noises": ("words", noises),
    "stop over talk": ("words", stop_over_talk),
    "ten words, G.711": ("words", lambda split, step: words(split, 3 * step, narrow_band)),
    "espeak-ng commands": ("robot", synthetic),
    "espeak-ng near misses": ("robot", lambda *part: synthetic(*part, NEAR_MISSES)),
    "GRID": ("grid", grid),
    "GRID, broken off": ("grid", broken_off),
    "GRID, G.711": ("grid", lambda *part: grid(*part, narrow_band)),
    "GRID, 10 dB": ("grid", lambda *part: grid(*part, lambda samples: in_babble(samples, 10))),
    "GRID, 0 dB": ("grid", lambda *part: grid(*part, lambda samples: in_babble(samples, 0))),
}
