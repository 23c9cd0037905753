"""False commands in sound that holds none, each kind as one endless stream. Needs espeak-ng."""

import itertools
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measure import print_row
from speech_data import GRID, NOISES, RATE_HZ, SPEECH, arguments, clips, noise

from fusenode import SpeechRecognizer
from fusenode.recognizers.media import Sound, read_pictures, read_sound
from fusenode.recognizers.speech.labels import read_word_times
from fusenode.sync.sound import Resampler

VOICES = ("en-gb", "en-us", "en-gb-scotland", "en-gb-x-rp", "en-us+f3", "en-gb+f2")
SENTENCES = (
    "could you open the window a little",
    "the train to Leeds leaves at nine tonight",
    "I think we should have lunch soon",
    "put the green cup in the sink please",
    "nobody knows where the white cat has gone",
    "set the table for four people",
    "it has been raining again since Tuesday",
    "the red light means that the battery is low",
    "we lay by the river and watched the boats",
    "seven eight nine is not a telephone number",
    "this place is much quieter now",
    "hello, how was your weekend",
)


def noises(_split):
    """Each recording at three levels."""
    for name, gain in itertools.product(NOISES, (0.1, 1, 4)):
        yield gain * read_sound(SPEECH / "noise" / f"{name}.flac", 60).samples, []


def digits(_split):
    """One speaker's digits, in strings of one to eight."""
    recordings = sorted(
        clips(SPEECH / "fsdd", "test"), key=lambda clip: clip[0].name.split("_")[1:]
    )
    waiting, lengths = [resampled(sound) for _, sound in recordings], itertools.cycle(range(1, 9))
    while waiting:
        length = next(lengths)
        yield in_quiet(np.concatenate(waiting[:length])), []
        del waiting[:length]


def synthetic(_split):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "said.wav"
        for voice, sentence in itertools.product(VOICES, SENTENCES):
            subprocess.run(["espeak-ng", "-v", voice, "-w", path, sentence], check=True)
            yield in_quiet(resampled(read_sound(path, 60))), []


def unfinished(split, snr_db=None, lips=True):
    """The speaker stops after one to five words, and the face stays as it was."""
    times_s, babble = read_word_times(GRID), noise("coffee-shop")
    for number, (label, sound) in enumerate(clips(GRID, split)):
        end_s = times_s[label.path][number % 5][1]
        said, room = sound.samples[: round(end_s * RATE_HZ)], sound.samples[800:4800]
        samples = np.concatenate([said, *[room, room[::-1]] * 3])
        if snr_db is not None:
            samples = babble.added_to(Sound(samples, RATE_HZ), snr_db, label.name)
        pictures = read_pictures(label.path) if lips else ()
        film = [picture for ns, picture in pictures if ns <= end_s * 1e9]
        count = len(samples) * 25 // RATE_HZ
        yield samples, film + film[-1:] * (count - len(film))


def resampled(sound):
    return Resampler(sound.rate_hz, RATE_HZ).push(sound.samples, last=True)


def in_quiet(samples):
    padded = np.pad(samples, RATE_HZ // 2)
    return padded + np.random.default_rng(0).normal(0, 0.01 * samples.std(), len(padded))


def count_commands(recognizer, pieces):
    commands = heard = 0
    for samples, film in pieces:
        for number, picture in enumerate(film):
            recognizer.see(picture, heard * 10**9 // RATE_HZ + number * 40_000_000)
        commands += sum(each.is_command for each in recognizer.hear(samples, RATE_HZ))
        heard += len(samples)
    return heard / RATE_HZ / 60, commands + sum(each.is_command for each in recognizer.finish())


PARTS = {
    "noises": {"the four noises": noises},
    "speech": {"fsdd digits": digits, "synthetic sentences": synthetic},
    "unfinished": {
        "unfinished commands": unfinished,
        "unfinished, no camera": partial(unfinished, lips=False),
        "unfinished, 6 dB": partial(unfinished, snr_db=6),
        "unfinished, 6 dB, no camera": partial(unfinished, snr_db=6, lips=False),
    },
}

if __name__ == "__main__":
    options = arguments(__doc__, list(PARTS))
    recognizer = SpeechRecognizer(options.model)
    print_row("sound", "minutes", "false commands")
    for part in options.only:
        for name, pieces in PARTS[part].items():
            print_row(name, *count_commands(recognizer, pieces(options.split)))
