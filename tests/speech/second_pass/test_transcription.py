"""The search, on a stand-in for Whisper that gives chosen transcripts chosen probabilities."""

import math

import numpy as np
import pytest

from fusenode import Grammar
from fusenode.speech.second_pass.spelling import SpelledGrammar
from fusenode.speech.second_pass.spotting import find_phrase
from fusenode.speech.second_pass.transcription import transcribe
from fusenode.speech.whisper.rescorer import find_spellings, write_prompt
from fusenode.speech.whisper.tokens import Tokens

TEXTS = [
    " Turn",
    " turn",
    " right",
    " write",
    " le",
    "ft",
    ".",
    " don",
    "'t",
    " pickup",
    " 12",
    " ",
    "iced",
    " Le",
]
TOKENS = Tokens(TEXTS)
GRAMMAR = Grammar.from_text("turn left\nturn right\npick up\niced")
SPELLINGS = {word: [word] for word in GRAMMAR.vocabulary} | {"right": ["right", "write"]}


class ScriptedTree:
    def __init__(self, transcripts):
        self._transcripts = {
            (*TOKENS.start, *map(TEXTS.index, text.split("|")), TOKENS.end): probability
            for text, probability in transcripts.items()
        }

    def clear(self):
        self._paths = []

    def __len__(self):
        return len(self._paths)

    def grow(self, parents, tokens, last):
        for parent, token in zip(parents, tokens, strict=True):
            self._paths.append((*(self._paths[parent] if parent >= 0 else ()), token))
        odds = np.full((last, TOKENS.start[-1] + 1), 1e-15)
        for row, path in zip(odds, self._paths[-last:], strict=True):
            for transcript, probability in self._transcripts.items():
                if transcript[: len(path)] == path:
                    row[transcript[len(path)]] += probability
        return np.log(odds)


def heard(transcripts, proposals=()):
    grammar = SpelledGrammar(GRAMMAR, SPELLINGS, TOKENS)
    tree = ScriptedTree(transcripts)
    return transcribe(tree, TOKENS, grammar, [], proposals, max_tokens=8, whole=True)


@pytest.mark.parametrize(
    ("transcripts", "sentence", "probability"),
    [
        ({" Turn| right": 0.4, " Turn| write|.": 0.3, " Turn| le|ft": 0.3}, "turn right", 0.7),
        ({" pickup|.": 0.9, " don": 0.1}, "pick up", 0.9),
        ({" |iced": 0.6, " 12": 0.4}, "iced", 1.0),
    ],
)
def test_all_ways_of_writing_a_sentence_add_up(transcripts, sentence, probability):
    score = heard(transcripts).sentences[tuple(sentence.split())]
    assert math.exp(score) == pytest.approx(probability, abs=0.01)


def test_other_speech_gives_its_own_transcript_and_no_likely_sentence():
    result = heard({" don|'t| turn| right": 1})
    assert "".join(text for text, _ in result.free) == " don't turn right"
    assert max(result.sentences.values(), default=-math.inf) < -20


def test_a_beginning_is_reported_as_unfinished():
    assert heard({" Turn|.": 1}).unfinished == pytest.approx(0, abs=0.01)


def test_an_unlikely_sentence_is_scored_only_if_the_first_pass_proposes_it():
    transcripts, unlikely = {" Turn| right": 1, " Turn| le|ft": 1e-5}, ("turn", "left")
    assert unlikely not in heard(transcripts).sentences
    assert heard(transcripts, [unlikely]).sentences[unlikely] == pytest.approx(-11.5, abs=0.1)


def test_a_proposal_is_not_followed_through_endless_punctuation():
    tree = ScriptedTree({" Turn| right": 1, " Turn" + "|." * 40: 0.01})
    grammar = SpelledGrammar(GRAMMAR, SPELLINGS, TOKENS)
    transcribe(tree, TOKENS, grammar, [], [("turn", "left")], max_tokens=40, whole=True)
    assert len(tree) < 12


def test_a_phrase_is_spotted_only_as_whole_words():
    free = [(" Please", 0.5), (" St", 0.9), ("op", 0.5), (",", 0.1), (" don", 1), ("'t", 1)]
    assert find_phrase([["stop"]], free) == (0.45, ("please",), ("dont",))
    assert not find_phrase([["stop"]], [(" stop", 1), ("ped", 1)])


def test_any_spelling_of_the_words_is_followed_through_the_grammar():
    grammar = SpelledGrammar(GRAMMAR, SPELLINGS, TOKENS)
    assert grammar.accepts(["turn", "write"])
    assert not grammar.accepts(["turn"])
    assert grammar.can_continue(["turn"])
    assert not grammar.can_continue(["turn", "left"])


def test_words_that_sound_alike_are_spellings():
    dictionary = [
        ("right", "R AY T"),
        ("write", "R AY T"),
        ("fuse", "F Y UW Z"),
        ("knowed", "N OW D"),
    ]
    said = {"right": [["R", "AY", "T"]], "fusenode": [["F", "Y", "UW", "Z", "N", "OW", "D"]]}
    assert find_spellings(said, dictionary) == {
        "right": ["right", "write"],
        "fusenode": ["fuseknowed", "fusenode"],
    }


def test_the_prompt_shows_every_word_of_a_small_grammar():
    prompt = write_prompt(GRAMMAR, TOKENS)
    assert all(word in prompt.lower() for word in GRAMMAR.vocabulary)
