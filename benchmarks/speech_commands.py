"""Voice commands by unknown speakers: fusenode, pocketsphinx, and whisper-tiny with text matching.

A trial is right if it gives exactly the expected command, or no command where none is expected.
fusenode hears each trial as a stream, and must find the command in it. The other two get the
whole clip as one utterance. Needs espeak-ng.
"""

import argparse
import re
import tempfile
import time
from collections import defaultdict
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

import numpy as np
from measure import print_row
from speech_command_sets import GRAMMARS, SETS
from speech_data import Pocketsphinx

from fusenode import Grammar, SpeechRecognizer, build_speech
from fusenode.recognizers.speech.evaluation import WordErrorCounts
from fusenode.recognizers.speech.whisper_export import export_whisper
from fusenode.speech.whisper.network import TokenTree
from testbed.voice_commands import RATE_HZ

CHUNK = 320  # 20 ms, as a microphone gives it


class Fusenode:
    def __init__(self, grammar, learn=False):
        self.recognizer = SpeechRecognizer(build_speech(grammar), learn=learn)
        self.recognizer.warm_up()
        self.confidences, self.delays_ms = [], []

    def commands(self, samples):
        """A delay is measured on a clock that waits for the sound, and advances by CPU time."""
        found, now_s = [], 0.0
        for end in range(CHUNK, len(samples) + CHUNK, CHUNK):
            start_s = time.process_time()
            hypotheses = self.recognizer.hear(samples[end - CHUNK : end], RATE_HZ)
            now_s = max(now_s, end / RATE_HZ) + time.process_time() - start_s
            for each in hypotheses:
                if each.is_command:
                    self.delays_ms.append(1000 * now_s - each.end_ns / 1e6)
                    found.append(each)
        found += [each for each in self.recognizer.finish() if each.is_command]
        self.confidences += [each.confidence for each in found]
        return [each.text for each in found]


class Sphinx:
    def __init__(self, grammar):
        rules = re.sub(r"\{\w+\}|#JSGF.*|grammar \w+;|\"", "", grammar.jsgf)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "g.jsgf")).write_text(f"#JSGF V1.0;\ngrammar g;\n{rules}")
            self._decoder = Pocketsphinx(path)

    def commands(self, samples):
        return [" ".join(words)] if (words := self._decoder.words(samples)) else []


class WhisperTiny:
    """Transcribes freely, and takes the nearest sentence if 80% of the letters match."""

    def __init__(self, grammar):
        self._grammar, self._whisper = grammar, export_whisper("openai/whisper-tiny.en")

    def commands(self, samples):
        tree, tokens, text = self._whisper.listen(samples[: 29 * RATE_HZ]), self._whisper.tokens, ""
        logits = tree.grow([TokenTree.ROOT, 0], tokens.start, last=1)[0]
        while len(tree) < 60:
            logits[tokens.numerals] = -np.inf
            if (token := int(logits[: tokens.end + 1].argmax())) == tokens.end:
                break
            text += tokens.texts[token]
            logits = tree.grow([len(tree) - 1], [token], last=1)[0]
        said = re.findall("[a-z']+", text.lower())
        sentence = " ".join(nearest_sentence(self._grammar, said))
        return [sentence] if sentence and likeness(sentence, " ".join(said)) >= 0.8 else []


@cache
def likeness(a, b):
    return SequenceMatcher(None, a, b).ratio()


def nearest_sentence(grammar, said):
    """By edit distance over words, in which similar spellings cost less."""
    best = defaultdict(lambda: (np.inf, ()), {(0, 0): (0, ())})  # by (words used, node)

    def offer(key, cost, words):
        best[key] = min(best[key], (cost, words))

    for used in range(len(said) + 1):
        for source, word, target in grammar.arcs:
            cost, words = best[used, source]
            offer((used, target), cost + 1, (*words, word))
        for source, word, target in grammar.arcs if used < len(said) else ():
            cost, words = best[used, source]
            offer((used + 1, target), cost + 1 - likeness(word, said[used]), (*words, word))
        for node in range(grammar.node_count):
            offer((used + 1, node), best[used, node][0] + 1, best[used, node][1])
    return min(best[len(said), node] for node in grammar.finals)[1]


def is_right(grammar, text, expected):
    if not isinstance(expected, dict):
        return text == expected
    meaning = grammar.meaning(text.split())
    return bool(meaning) and expected.items() <= meaning.slots.items()


def calibration_error(confidences, outcomes):
    """The expected calibration error, with ten bins."""
    bins = np.minimum(np.multiply(confidences, 10).astype(int), 9)
    return np.abs(np.bincount(bins, np.subtract(confidences, outcomes))).sum() / len(outcomes)


def main():
    systems = {"fusenode": Fusenode, "pocketsphinx": Sphinx, "whisper-tiny": WhisperTiny}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--step", type=int, default=1, help="use only every nth clip")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--systems", nargs="+", choices=systems, default=list(systems))
    parser.add_argument("--learn", action="store_true", help="fusenode learns as it goes")
    options = parser.parse_args()

    @cache
    def system_for(name, grammar_name):
        grammar = Grammar.from_text(GRAMMARS[grammar_name])
        return Fusenode(grammar, options.learn) if name == "fusenode" else systems[name](grammar)

    confidences, outcomes = [], []
    print_row(
        "set",
        "system",
        "trials",
        "minutes",
        "right, %",
        "wrong commands",
        "WER, %",
        "CPU, %",
        "delay, ms",
        "calibration error",
        "commands learned",
    )
    for set_name in options.sets:
        grammar_name, make_trials = SETS[set_name]
        grammar = Grammar.from_text(GRAMMARS[grammar_name])
        trials = list(make_trials(options.split, options.step))
        sound_s = sum(len(trial.samples) for trial in trials) / RATE_HZ
        for name in options.systems:
            system, words = system_for(name, grammar_name), WordErrorCounts()
            start_s, right, marks = time.process_time(), 0, []
            for samples, expected in trials:
                texts = system.commands(samples)
                marks += (its := [is_right(grammar, text, expected) for text in texts])
                right += its == ([True] if expected else [])
                if isinstance(expected, str):
                    words.add(expected, " ".join(texts).split())
            cpu_percent, own = 100 * (time.process_time() - start_s) / sound_s, ["", "", ""]
            if name == "fusenode":
                own = [
                    round(np.median(system.delays_ms)) if system.delays_ms else "",
                    f"{calibration_error(system.confidences, marks):.3f}" if marks else "",
                    system.recognizer.model.learned.commands,
                ]
                confidences += system.confidences
                outcomes += marks
                system.confidences, system.delays_ms = [], []
            wer_percent = words.wer_percent if words.words else ""
            figures = sound_s / 60, 100 * right / len(trials), marks.count(False), wer_percent
            print_row(set_name, name, len(trials), *figures, cpu_percent, *own)
    if outcomes:
        error = calibration_error(confidences, outcomes)
        print(f"fusenode's calibration error over {len(outcomes)} commands: {error:.3f}")


if __name__ == "__main__":
    main()
