"""Fits the weights of the second pass's confidence to the development trials, and prints them.

It takes about eight minutes. Copy the result into `speech/second_pass/parameters.py`.
"""

from functools import cache
from unittest.mock import patch

import numpy as np
from measure import print_row
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from speech_command_sets import GRAMMARS, SETS
from speech_commands import calibration_error, is_right

from fusenode import Grammar, SpeechRecognizer, build_speech
from fusenode.speech.second_pass.confidence import not_overruled
from fusenode.speech.second_pass.judging import Judge
from fusenode.speech.second_pass.parameters import Evidence
from testbed.voice_commands import RATE_HZ

STEPS = {  # between the clips that are used
    "coffee orders in kitchen noise": 2,
    "coffee orders, for tea": 6,
    "ten words": 2,
    "other words": 1,
    "talk": 4,
    "stop over talk": 1,
    "other words over talk": 3,
    "ten words after talk": 4,
    "ten words, for similar ones": 2,
    "ten words, G.711": 5,
    "synthetic commands": 1,
    "synthetic near misses": 1,
    "GRID": 3,
    "GRID, broken off": 3,
    "GRID, extra first word": 5,
    "GRID, G.711": 3,
    "GRID, 10 dB": 4,
}
# Each other term is a doubt, and may only lower the confidence.
BOUNDS = dict.fromkeys(("constant", "clarity", "over_talk", "hmm_lead"), (None, None))
PENALTY, FOLDS = 0.1, 5
COMMAND_WEIGHT = 3  # near misses are much rarer in use than in these trials
SAME_VOICE_DB = 12


@cache
def model(grammar_name):
    return build_speech(Grammar.from_text(GRAMMARS[grammar_name]))


def judged_trials(set_name):
    """Yields what each trial expects, and the utterances that were judged with their verdicts."""
    grammar_name, make_trials = SETS[set_name]
    recognizer, judge, judged = SpeechRecognizer(model(grammar_name)), Judge.judge, []

    def recording(self, utterance):
        judged.append((utterance, judge(self, utterance)))
        return judged[-1][1]

    for samples, expected in make_trials("dev", STEPS[set_name]):
        with patch.object(Judge, "judge", recording):
            recognizer.hear(samples, RATE_HZ)
            recognizer.finish()
        yield expected, judged.copy()
        judged.clear()


def examples(set_name):
    """Yields a trial's number, the evidence of one of its utterances, and whether it is a command.

    The beginning of a long command is left out, and so is a faint noise that gave the right word.
    """
    grammar = model(SETS[set_name][0]).grammar
    for number, (expected, judged) in enumerate(judged_trials(set_name)):
        peak_db = max((utterance.loudness.peak_db for utterance, _ in judged), default=0)
        for utterance, (candidates, evidence, *_) in judged:
            if not evidence:
                continue
            right = [is_right(grammar, " ".join(each.sentence), expected) for each in candidates]
            is_word = len(candidates[0].sentence) == 1
            is_command = right[0] if is_word else any(right)
            if is_command and utterance.loudness.peak_db > peak_db - SAME_VOICE_DB:
                yield number, evidence, True
            elif not is_command and (is_word or not expected):
                yield number, evidence, False


def fit(terms, labels, weights):
    def loss(coefficients):
        log_odds = terms @ coefficients
        value = -weights @ log_expit(np.where(labels, log_odds, -log_odds))
        slope = terms.T @ (weights * (expit(log_odds) - labels))
        return value + PENALTY / 2 * coefficients @ coefficients, slope + PENALTY * coefficients

    bounds = [BOUNDS.get(name, (None, 0)) for name in Evidence._fields]
    return minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x


def main():
    rows = [(name, *example) for name in STEPS for example in examples(name)]
    names, trials, terms, labels = map(np.array, zip(*rows, strict=True))
    # The regression need not explain what a rival overrules.
    kept = np.array([not_overruled(evidence.rival) for _, _, evidence, _ in rows])
    weights, probabilities = np.where(labels, COMMAND_WEIGHT, 1) * kept, np.empty(len(rows))
    for is_held in (trials % FOLDS == fold for fold in range(FOLDS)):
        log_odds = terms[is_held] @ fit(terms, labels, weights * ~is_held)
        probabilities[is_held] = expit(log_odds) * kept[is_held]
    is_accepted = probabilities > 0.5
    print_row("set, cross-validated", "commands", "missed", "others", "accepted")
    for name in STEPS:
        commands, others = (is_accepted[(names == name) & (labels == it)] for it in (True, False))
        print_row(name, len(commands), np.sum(~commands), len(others), others.sum())
    print(f"calibration error: {calibration_error(probabilities, labels):.3f}")
    print(Evidence(*fit(terms, labels, weights).round(2).tolist()))


if __name__ == "__main__":
    main()
