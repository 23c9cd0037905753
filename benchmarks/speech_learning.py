"""A model built from the grammar alone, before and after it listens, beside pocketsphinx.

WER in %. It learns from unlabelled clean clips of grid-s1's training split, in a random order.
"""

import argparse
import random
from collections import defaultdict
from functools import cache

from measure import GRAMMAR, print_row
from speech_data import GRID, OTHERS, Pocketsphinx, clips, noise, words_heard

from fusenode import SpeechRecognizer, build_speech, read_grammar, recognize_speech
from fusenode.recognizers.media import read_pictures
from fusenode.recognizers.speech.evaluation import WordErrorCounts
from fusenode.recognizers.speech.labels import read_labels

CLIP_S = 3
BABBLE = noise("coffee-shop")


def mixed(label, sound, snr_db):
    return sound.samples if snr_db is None else BABBLE.added_to(sound, snr_db, label.name)


@cache
def peer_tally(folder, split, snr_db):
    peer, tally = Pocketsphinx(), WordErrorCounts()
    for label, sound in clips(folder, split):
        tally.add(label.transcript, peer.words(mixed(label, sound, snr_db)))
    return tally


def tallies(model, folder, split, cases):
    """By (SNR, streams). Each clip is a stream of its own, so each is a first utterance."""
    recognizers, results = (
        [SpeechRecognizer(model, s) for _, s in cases],
        defaultdict(WordErrorCounts),
    )
    for label, sound in clips(folder, split):
        sounds = [mixed(label, sound, snr_db) for snr_db, _ in cases]
        pictures = read_pictures(label.path) if model.lips else ()
        heard = words_heard(recognizers, sounds, pictures)
        for case, words in zip(cases, heard, strict=True):
            results[case].add(label.transcript, words)
    return results


def report(minutes, model, folder, split, cases):
    results = tallies(model, folder, split, cases)
    for (snr_db, streams), tally in results.items():
        peer = peer_tally(folder, split, snr_db)
        level = "clean" if snr_db is None else f"{snr_db} dB"
        ours, theirs = (f"{each.wer_percent:.1f} ({each.errors})" for each in (tally, peer))
        print_row(minutes, folder.name, level, streams, ours, tally.rejected, theirs)
    return results


def plot(curve, split, path):
    from matplotlib.figure import Figure

    figure = Figure((6, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    for snr_db, name, colour in ((None, "clean", "#0072b2"), (0, "0 dB coffee-shop", "#d55e00")):
        rates = [results[snr_db, "fused"].wer_percent for results in curve.values()]
        axes.plot(list(curve), rates, "o-", color=colour, label=f"fusenode, {name}")
        peer = peer_tally(GRID, split, snr_db).wer_percent
        axes.axhline(peer, color=colour, linestyle="--", label=f"pocketsphinx, {name}")
    axes.set(xlabel="minutes heard, without transcripts", ylabel="word error rate (%)", ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="test", help="dev leaves the other speakers out")
    parser.add_argument("--clips", type=int, nargs="+", default=[20, 60, 200])
    parser.add_argument("--plot", default="speech_learning.png")
    parser.add_argument("--save", metavar="MODEL", help="keep the model that has listened")
    options = parser.parse_args()
    split, both = options.split, [(None, "fused"), (0, "fused")]

    def others(minutes, model):
        if split == "test":
            report(minutes, model, OTHERS, split, [(None, "fused"), (10, "fused")])

    print_row("minutes", "set", "noise", "streams", "WER (errors)", "rejected", "pocketsphinx")
    learner = SpeechRecognizer(build_speech(read_grammar(GRAMMAR)), learn=True)
    others(0, learner.model)
    curve = {0: report(0, learner.model, GRID, split, [*both, (10, "fused")])}
    lessons, heard = read_labels(GRID, "train"), 0
    random.Random(0).shuffle(lessons)
    for count in sorted(options.clips):
        for label in lessons[heard:count]:
            list(recognize_speech(learner, label.path))
        heard, minutes = count, count * CLIP_S / 60
        more = [(10, "fused"), (None, "audio"), (0, "audio")] * (count == max(options.clips))
        curve[minutes] = report(minutes, learner.model, GRID, split, both + more)
    others(minutes, learner.model)
    print(learner.model.summary())
    if options.save:
        learner.model.save(options.save)
    plot(curve, split, options.plot)


if __name__ == "__main__":
    main()
