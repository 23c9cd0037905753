"""The trials of `speech_commands.py`, for development or held out.

A third of the speakers of the single words, about a quarter of the readers, and three synthetic
voices are held out. The coffee orders do not name their speakers, so every third order is held
out, and its speaker may be in both parts. GRID's clips are split as its labels say.
"""

import csv
import hashlib
import json
import re
import zlib
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from measure import DATA, GRAMMAR
from speech_data import GRID, OTHERS, SPEECH, noise

from fusenode.recognizers.media import Sound
from fusenode.recognizers.speech.labels import read_labels, read_word_times
from testbed.voice_commands import (
    RATE_HZ,
    espeak,
    flite,
    in_hiss,
    load,
    mixed,
    narrow_band,
    peak_energy,
)

COMMANDS = DATA / "voice-commands"
TEN_WORDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")
BARISTA = (COMMANDS / "barista/barista.jsgf").read_text()
GRAMMARS = {
    "words": "\n".join(TEN_WORDS),
    "coffee": BARISTA,
    "tea": re.sub("<drink> =.*", "<drink> = [iced | green] tea | cocoa | lemonade;", BARISTA),
    "grid": GRAMMAR.read_text(),
    "similar words": "yet\nknees\ncup\ntown\nlift\nride\nin\ncough\nstep\ngoat",
    "grid without its first word": GRAMMAR.read_text().replace("= <command> ", "= "),
    "robot": """public <command> = stop | lights (on | off) | open the door | go back
        | robot (come here | turn (left | right) | follow me | go to bay 1..20
        | open the gripper | slow down);""",
}
ROBOT_COMMANDS = (
    "stop",
    "lights on",
    "lights off",
    "open the door",
    "go back",
    "robot come here",
    "robot turn left",
    "robot go to bay three",
    "robot go to bay thirteen",
    "robot go to bay twenty",
    "robot open the gripper",
)
NEAR_MISSES = (
    "don't let the robot go to bay three",
    "robot, don't turn left",
    "Robert, come here",
    "robot go to bay twenty one",
    "robot go to bay thirty",
    "robot go to bay fifty",
    "stuff",
    "step",
    "shop",
    "robot go to bay",
    "robot open the window",
    "robot turned left",
    "robot turn left is what I said",
    "don't stop",
    "don't open the door",
    "no lights on",
    "I go back",
    "open the drawer",
    "the lights off",
    "come here",
)
VOICES = {  # of espeak-ng, and then of Flite
    "dev": ("en-us", "en-gb-x-rp", "en-us+f3", "slt", "rms"),
    "test": ("en-gb", "en-us+m3", "awb"),
}


class Trial(NamedTuple):
    samples: np.ndarray
    expected: str | dict | None  # the text, the slots, or None if there must be no command


def word_clips(split, wanted):
    with (COMMANDS / "words/labels.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if wanted(row["transcript"])]
    return [
        (COMMANDS / "words" / row["file"], row["transcript"])
        for row in rows
        if (hashlib.sha256(row["speaker"].encode()).digest()[0] % 3 == 0) == (split == "test")
    ]


def is_other(word):
    return word not in TEN_WORDS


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


def quiet_coffee(split, step):
    """The other part's orders, clear enough to be learned from before `coffee` is scored."""
    for path, slots in orders("dev" if split == "test" else "test")[::step]:
        yield Trial(in_hiss(load(path)), slots)


def words(split, step, channel=lambda samples: samples):
    for path, word in word_clips(split, TEN_WORDS.__contains__)[::step]:
        yield Trial(channel(in_hiss(load(path))), word)


def other_words(split, step):
    for path, _ in word_clips(split, is_other)[::step]:
        yield Trial(in_hiss(load(path)), None)


def talk(split, step):
    for path in passages(split)[::step]:
        yield Trial(in_hiss(load(path)), None)


def noises(_split, _step):
    for path in (COMMANDS / "barista/kitchen.flac", *sorted((SPEECH / "noise").glob("c*.flac"))):
        yield Trial(load(path), None)


def over_talk(split, step, wanted="stop".__eq__):
    pairs = zip(word_clips(split, wanted), passages(split), strict=False)
    for (path, word), passage in list(pairs)[::step]:
        yield Trial(mixed(in_hiss(load(path), 2, 2), load(passage), 15, start=RATE_HZ), word)


def after_talk(split, step):
    """A reader stops, and a command as loud follows after 0.8 to 1.4 s."""
    pairs = zip(word_clips(split, TEN_WORDS.__contains__)[::7], passages(split), strict=False)
    for n, ((path, word), passage) in enumerate(list(pairs)[::step]):
        said, before = load(path), load(passage)[-2 * RATE_HZ :]
        before *= np.sqrt(peak_energy(said) / peak_energy(before))
        yield Trial(in_hiss(np.concatenate([before, np.zeros(n % 3 * 4800 + 6400), said])), word)


def unwanted(make_trials):
    """For a grammar that lacks what these trials say."""
    return lambda split, step: (Trial(each.samples, None) for each in make_trials(split, step))


def synthetic(split, step, sentences=ROBOT_COMMANDS):
    for voice, text in list(product(VOICES[split], sentences))[::step]:
        said = (espeak if voice.startswith("en-") else flite)(text, voice)
        yield Trial(in_hiss(said), text if text in ROBOT_COMMANDS else None)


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
    "other coffee orders in quiet": ("coffee", quiet_coffee),
    "coffee orders, for tea": ("tea", unwanted(coffee)),
    "ten words": ("words", words),
    "other words": ("words", other_words),
    "talk": ("words", talk),
    "talk, for longer commands": ("robot", talk),
    "noises": ("words", noises),
    "stop over talk": ("words", over_talk),
    "other words over talk": ("words", unwanted(partial(over_talk, wanted=is_other))),
    "ten words after talk": ("words", after_talk),
    "ten words, for similar ones": ("similar words", unwanted(lambda s, step: words(s, 5 * step))),
    "ten words, G.711": ("words", lambda split, step: words(split, 3 * step, narrow_band)),
    "synthetic commands": ("robot", synthetic),
    "synthetic near misses": ("robot", lambda *part: synthetic(*part, NEAR_MISSES)),
    "GRID": ("grid", grid),
    "GRID, broken off": ("grid", broken_off),
    "GRID, extra first word": ("grid without its first word", unwanted(grid)),
    "GRID, other talkers": ("grid", lambda *part: grid(*part, folder=OTHERS)),
    "GRID, G.711": ("grid", lambda *part: grid(*part, narrow_band)),
    "GRID, 10 dB": ("grid", lambda *part: grid(*part, lambda samples: in_babble(samples, 10))),
    "GRID, 0 dB": ("grid", lambda *part: grid(*part, lambda samples: in_babble(samples, 0))),
}
