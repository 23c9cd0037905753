"""What the lips gain in loud noise, and whether faulty pictures do harm. WER in %."""

import random
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import soxr
from measure import DATA, print_row
from scipy.io import wavfile
from scipy.signal import fftconvolve
from speech_data import GRID, NOISES, RATE_HZ, argument_parser, clips, noise, words_heard

from fusenode import SpeechModel, SpeechRecognizer
from fusenode.recognizers.media import read_pictures, read_sound
from fusenode.recognizers.speech.evaluation import Noise, WordErrorCounts

MOUTHED = "mouthed silently"


def babble(talkers=9, first=100):
    """Readers of LibriSpeech at slightly different levels, in a reverberant room."""
    passages, total = sorted((DATA / "voice-commands/talk").glob("*.opus"))[first:], 0
    for n in range(talkers):
        sounds = [read_sound(path, 60) for path in passages[3 * n : 3 * n + 3]]
        rate_hz = sounds[0].rate_hz
        voice = np.resize(np.concatenate([sound.samples for sound in sounds]), 40 * rate_hz)
        voice = soxr.resample(voice, rate_hz, RATE_HZ)
        total = total + np.roll(voice, n * 23456) / voice.std() * 10 ** (-0.02 * n)
    room = 0.03 * np.random.default_rng(first).normal(size=8000) * np.exp(-np.arange(8000) / 1400)
    room[0] = 1
    total = fftconvolve(total, room)[: len(total)]
    with TemporaryDirectory() as folder:
        path = Path(folder) / "babble.wav"
        wavfile.write(path, RATE_HZ, (0.05 * total / total.std()).astype(np.float32))
        return Noise(path)


def with_passing_hand(film, seed):
    draw = random.Random(seed)
    start_s, duration_s = draw.uniform(0.5, 1.7), draw.choice([0.4, 0.6, 1.0])
    skin = draw.choice([(120, 150, 200), (90, 115, 160), (140, 165, 215)])
    y, direction = int(draw.uniform(205, 245)), draw.choice([-1, 1])
    for stamp_ns, picture in film:
        shown, progress = picture.copy(), (stamp_ns / 1e9 - start_s) / duration_s
        if 0 <= progress <= 1:
            x = int(165 + direction * (progress - 0.5) * 260)
            cv2.ellipse(shown, (x, y), (50, 36), 0, 0, 360, skin, -1)
            for gap in (-18, 0, 18):
                cv2.line(shown, (x - 40, y + gap), (x + 10, y + gap), [0.6 * c for c in skin], 2)
        yield stamp_ns, shown


def freezing(film, seed):
    last = random.Random(seed).randrange(15, 50)
    return [(stamp_ns, film[min(n, last)][1]) for n, (stamp_ns, _) in enumerate(film)]


def late(film, offset_ms):
    shifted = ((stamp_ns + offset_ms * 10**6, picture) for stamp_ns, picture in film)
    return [frame for frame in shifted if frame[0] >= 0]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--noise", choices=["babble", *NOISES], default="coffee-shop")
    parser.add_argument("--clips", type=int)
    options = parser.parse_args()
    model = SpeechModel.load(options.model)
    sound = babble() if options.noise == "babble" else noise(options.noise)
    recognizers = defaultdict(lambda: SpeechRecognizer(model))
    tallies, chosen = defaultdict(WordErrorCounts), clips(GRID, options.split)[: options.clips]
    for n, (label, voice) in enumerate(chosen):
        film, mix = list(read_pictures(label.path)), sound.added_to(voice, 0, label.name)
        cases = {
            "no camera": (mix, []),
            "a good picture": (mix, film),
            "a passing hand": (mix, with_passing_hand(film, n)),
            "the picture freezes": (mix, freezing(film, n)),
            "pictures 200 ms late": (mix, late(film, 200)),
            "pictures 300 ms early": (mix, late(film, -300)),
            "the lips say another command": (mix, read_pictures(chosen[n - 1][0].path)),
            MOUTHED: (mix - voice.samples, film),
        }
        for name, (samples, pictures) in cases.items():
            (words,) = words_heard([recognizers[name]], [samples], pictures)
            tallies[name].add(label.transcript, words)
    print_row(MOUTHED, f"{len(chosen) - tallies.pop(MOUTHED).rejected} of {len(chosen)} accepted")
    for name, tally in tallies.items():
        print_row(name, tally.wer_percent, f"{tally.rejected} rejected")


if __name__ == "__main__":
    main()
