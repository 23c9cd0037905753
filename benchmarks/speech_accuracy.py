"""Word error rate (%) of the streaming recogniser with its defaults, beside pocketsphinx."""

import itertools
from collections import defaultdict

import cv2
import numpy as np
from measure import print_row
from speech_data import (
    GRID,
    NOISES,
    OTHERS,
    RATE_HZ,
    Pocketsphinx,
    arguments,
    clips,
    noise,
    words_heard,
)

from fusenode import SpeechModel, SpeechRecognizer
from fusenode.recognizers.media import Sound, read_pictures
from fusenode.recognizers.speech.evaluation import WordErrorCounts, evaluate_speech
from fusenode.recognizers.speech.labels import read_labels, read_test_labels

SNRS_DB = (18, 12, 6, 0, -6)
FACE_PX = 143  # the detector's box in a GRID frame


def noises(model, split):
    print_row("noise", "streams", "clean", *(f"{db} dB" for db in SNRS_DB))
    for name in NOISES:
        results = evaluate_speech(model, read_test_labels(GRID, split), noise(name), SNRS_DB)
        for streams in ("audio", "fused"):
            print_row(name, streams, *(results[db, streams].wer_percent for db in (None, *SNRS_DB)))
    print_row("any", "video", results[None, "video"].wer_percent)


def baseline(_model, split):
    peer, babble, tallies = Pocketsphinx(), noise("coffee-shop"), defaultdict(WordErrorCounts)
    for (label, sound), db in itertools.product(clips(GRID, split), (None, *SNRS_DB)):
        samples = sound.samples if db is None else babble.added_to(sound, db, label.name)
        tallies[db].add(label.transcript, peer.words(samples))
    print_row("coffee-shop", "pocketsphinx", *(tally.wer_percent for tally in tallies.values()))


def others(model, _split):
    settings = list(itertools.product(("audio", "fused"), (1, 0)))
    recognizers = [SpeechRecognizer(model, *setting) for setting in settings]
    peer, tallies = Pocketsphinx(), defaultdict(WordErrorCounts)
    for label, sound in clips(OTHERS, "test"):
        sounds = [sound.samples] * len(settings)
        heard = words_heard(recognizers, sounds, read_pictures(label.path))
        for (streams, strictness), words in zip(settings, heard, strict=True):
            tallies[f"{streams}, strictness {strictness}"].add(label.transcript, words)
        tallies["pocketsphinx"].add(label.transcript, peer.words(sound.samples))
    for name, tally in tallies.items():
        print_row("other speakers", name, tally.wer_percent, f"{tally.rejected} rejected")


def hardships(model, split):
    audio, fused = (
        [SpeechRecognizer(model, each) for _ in range(2)] for each in ("audio", "fused")
    )
    babble, response, tallies = noise("coffee-shop"), room_response(), defaultdict(WordErrorCounts)
    strangers = itertools.cycle([list(read_pictures(o.path)) for o in read_labels(OTHERS, "test")])
    for label, sound in clips(GRID, split):
        film, stranger = list(read_pictures(label.path)), next(strangers)
        wet = Sound(np.convolve(sound.samples, response)[: len(sound.samples)], RATE_HZ)
        cases = {
            "audio alone": (audio, sound, []),
            "face 60 px wide": (fused, sound, [(ns, shrunk(picture)) for ns, picture in film]),
            "silent bystander": (fused, sound, at_rest(stranger)),
            "talking bystander": (fused, sound, stranger),
            "the speaker's face, at rest": (fused, sound, at_rest(film)),
            "mouth covered from 1.4 s": (fused, sound, film[:35] + list(map(covered, film[35:]))),
            "camera dies at 1.4 s": (fused, sound, film[:35]),
            "reverberation, audio alone": (audio, wet, []),
            "reverberation": (fused, wet, film),
        }
        for name, (pair, heard, pictures) in cases.items():
            sounds = heard.samples, babble.added_to(heard, 0, label.name)
            for level, words in enumerate(words_heard(pair, sounds, pictures)):
                tallies[name, level].add(label.transcript, words)
    print_row("condition", "clean", "0 dB coffee-shop")
    for name in cases:
        print_row(name, tallies[name, 0].wer_percent, tallies[name, 1].wer_percent)


def shrunk(picture):
    return cv2.resize(picture, None, None, 60 / FACE_PX, 60 / FACE_PX, cv2.INTER_AREA)


def at_rest(film):
    """The first 0.3 s, before the lips part, forth and back."""
    loop = itertools.cycle(film[:8] + film[6:0:-1])
    return [(stamp_ns, next(loop)[1]) for stamp_ns, _ in film]


def covered(frame):
    stamp_ns, picture = frame
    return stamp_ns, cv2.ellipse(
        picture.copy(), (160, 225), (60, 32), 0, 0, 360, (120, 150, 200), -1
    )


def room_response(size_m=(5, 4, 2.8), talker_m=(1.5, 1.7, 1.6), microphone_m=(3.4, 2.3, 1.2)):
    """Image sources in a box whose walls reflect 88%: 2 m away, RT60 about 0.45 s."""
    images = np.stack(np.meshgrid(*[np.arange(-40, 41)] * 3), -1).reshape(-1, 3)
    places_m = images * size_m + np.where(images % 2, np.subtract(size_m, talker_m), talker_m)
    distances_m = np.linalg.norm(places_m - microphone_m, axis=1)
    delays = np.rint((distances_m - distances_m.min()) / 343 * RATE_HZ).astype(int)
    response = np.bincount(delays, (-0.88) ** np.abs(images).sum(axis=1) / distances_m)
    response = response[: RATE_HZ // 2]
    return (response / np.linalg.norm(response)).astype(np.float32)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (noises, baseline, others, hardships)}
    options = arguments(__doc__, list(parts))
    for name in options.only:
        parts[name](SpeechModel.load(options.model), options.split)
