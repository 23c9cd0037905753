"""Compares a sentence with its rivals: near misses, most of which differ from it in one word.

Whisper expects common phrases, so it can prefer "stop" even where "stuff" was said. The HMMs
expect nothing, but they cannot try every word of the language. So Whisper, without the prompt,
names the words that it finds likely at each place, and the HMMs compare the resulting sentences
with the sound. Another sentence of the grammar is not a rival.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.decoding.search import BeamSearch
from fusenode.speech.grammar.automaton import Arc, Grammar
from fusenode.speech.grammar.pronouncing import with_weak_vowels
from fusenode.speech.hmm.topology import SILENCE
from fusenode.speech.phone_models.phone_loop import PhoneLoop
from fusenode.speech.phone_models.phone_model import PhoneModel
from fusenode.speech.phone_models.triphones import TriphoneGraph
from fusenode.speech.second_pass.frication import FRICATIVES, STOPS, ends_in_vowel_and
from fusenode.speech.second_pass.parameters import RIVALS
from fusenode.speech.second_pass.spelling import SpelledGrammar, edit_count
from fusenode.speech.second_pass.transcription import Sentence, next_token
from fusenode.speech.whisper.network import TokenTree
from fusenode.speech.whisper.tokens import letters_of


class Rivals(NamedTuple):
    """A lead is that of the best rival of its kind over the sentence, by both passes."""

    replaced_lead: float  # a word is replaced by one that sounds similar
    resized_lead: float  # words are added or missing
    other_word: float  # Whisper's highest probability of a word that makes a rival
    no_speech: float  # its probability of a remark such as "[silence]" in place of any words


class _Rival(NamedTuple):
    words: Sentence
    probability: float  # of the token in which it differs
    score: float  # the log ratio of that to the probability of the sentence's own token


class RivalFinder:
    def __init__(self, model: PhoneModel, grammar: SpelledGrammar) -> None:
        assert model.rescorer
        self._grammar, self._phones = grammar, model.phones
        self._tokens = model.rescorer.whisper.tokens
        self._pronunciations = {**model.rescorer.lexicon, **model.pronunciations}

    def find(
        self,
        tree: TokenTree,
        features: Floats,
        words: Sentence,
        places: Iterable[int],
        transcript: tuple[Sentence, float] = ((), 0.0),
        *,
        has_frication: bool = False,
    ) -> Rivals:
        """Only the words at `places` are replaced.

        `transcript` has the words that Whisper wrote with the prompt, and their log ratio against
        the sentence. They may be a rival too. `has_frication` says that the sound ends in the
        noise of a fricative.
        """
        texts = [f" {words[0].capitalize()}", *(f" {word}" for word in words[1:])]
        pieces = [self._tokens.encode(text) for text in texts]
        path = [*self._tokens.start, *(token for piece in pieces for token in piece)]
        firsts = [0, *accumulate(map(len, pieces))]
        tree.clear()
        logits = tree.grow(range(TokenTree.ROOT, len(path) - 1), path, last=firsts[-1] + 1)
        rows = [next_token(logits[first], self._tokens) for first in firsts]
        own = [self._word_probability(*each) for each in zip(rows, words, pieces, strict=False)]
        named = [*self._named(words, places, rows, [*own, self._end_probability(rows[-1])])]
        named.sort(key=lambda rival: -rival.score)
        named = [rival._replace(score=min(rival.score, RIVALS.max_score)) for rival in named]
        if self._differs_clearly(transcript[0], words):
            named.insert(0, _Rival(transcript[0], 0.0, transcript[1]))
        named = [
            rival
            for rival in named
            if rival.score > RIVALS.min_score and not self._grammar.accepts(rival.words)
        ][: RIVALS.count]
        replaced_lead = resized_lead = -math.inf
        for rival, hmm_lead in zip(named, self._hmm_leads(words, named, features), strict=True):
            lead = RIVALS.whisper_weight * rival.score + RIVALS.hmm_weight * hmm_lead
            if len(rival.words) == len(words):
                if has_frication and self._has_fricative_for_stop(rival.words[-1], words[-1]):
                    lead += RIVALS.frication_lead
                replaced_lead = max(replaced_lead, lead)
            else:
                resized_lead = max(resized_lead, lead)
        return Rivals(
            replaced_lead,
            resized_lead,
            other_word=max((r.probability for r in named if len(r.words) >= len(words)), default=0),
            no_speech=float(rows[0][self._tokens.brackets].sum()),
        )

    def _named(
        self, words: Sentence, places: Iterable[int], rows: Sequence[Floats], own: Sequence[float]
    ) -> Iterator[_Rival]:
        """`rows` has the probabilities of the next token before each word, and after the last.

        `own` has the probability, in each row, of what the sentence has there.
        """

        def rival(changed: Sentence, place: int, probability: float) -> _Rival:
            return _Rival(changed, probability, math.log(probability / own[place]))

        for place in places:
            for word, probability in self._likely_words(rows[place], words[place]):
                if self._sound_similar(word, words[place]):
                    yield rival((*words[:place], word, *words[place + 1 :]), place, probability)
        for word, probability in self._likely_words(rows[0], words[0]):
            yield rival((word, *words), 0, probability)
        for word, probability in self._likely_words(rows[-1], ""):
            yield rival((*words, word), len(words), probability)
        if len(words) > 1:
            yield rival(words[:-1], len(words) - 1, self._end_probability(rows[-2]))

    def _likely_words(self, row: Floats, besides: str) -> Iterator[tuple[str, float]]:
        likely = np.argpartition(row[: self._tokens.end], -RIVALS.tokens)[-RIVALS.tokens :]
        for word in sorted({letters_of(self._tokens.texts[token]) for token in likely}):
            is_same = word in self._grammar.spellings.get(besides, ()) or besides.startswith(word)
            if word in self._pronunciations and not is_same:
                yield word, self._probability(row, word)

    def _word_probability(self, row: Floats, word: str, tokens: Sequence[int]) -> float:
        """Of a word that takes several tokens, only the first counts."""
        first = [letters_of(self._tokens.texts[token]) for token in tokens[:1]]
        ways = {*first, *self._grammar.spellings.get(word, ())} - {""}
        return max(sum(self._probability(row, letters) for letters in sorted(ways)), 1e-20)

    def _end_probability(self, row: Floats) -> float:
        return float(row[self._tokens.end]) + self._probability(row, "")

    def _probability(self, row: Floats, letters: str) -> float:
        return max(float(row[list(self._tokens.spelled(letters))].sum()), 1e-20)

    def _differs_clearly(self, written: Sentence, words: Sentence) -> bool:
        """Short words are often slurred, and both passes then drop them or hear unrelated ones."""
        if len(written) != len(words):
            return len(written) > len(words)
        return any(
            max(len(a), len(b)) > RIVALS.short_word_letters or self._sound_similar(a, b)
            for a, b in zip(written, words, strict=True)
            if a != b
        )

    def _sound_similar(self, word: str, other: str) -> bool:
        pairs = product(self._pronunciations.get(word, ()), self._pronunciations[other])
        return any(2 * edit_count(a, b) <= max(len(a), len(b)) for a, b in pairs)

    def _has_fricative_for_stop(self, rival: str, word: str) -> bool:
        known = self._pronunciations
        return (
            rival in known
            and word in known
            and ends_in_vowel_and(FRICATIVES, known[rival])
            and ends_in_vowel_and(STOPS, known[word])
        )

    def _hmm_leads(
        self, words: Sentence, rivals: Sequence[_Rival], features: Floats
    ) -> list[float]:
        """Searches all at once. Other sound may come around the words, and for unknown ones."""
        if not rivals:
            return []
        nodes: dict[Sentence, int] = {(): 0}  # by the words that lead there
        ends = []
        for sentence in (words, *(rival.words for rival in rivals)):
            known = tuple(word for word in sentence if word in self._pronunciations)
            for count in range(len(known)):
                nodes.setdefault(known[: count + 1], len(nodes))
            ends.append(nodes[known])
        arcs = [Arc(nodes[path[:-1]], path[-1], node) for path, node in nodes.items() if path]
        variants = {word: with_weak_vowels(self._pronunciations[word]) for _, word, _ in arcs}
        graph = TriphoneGraph(Grammar(arcs, frozenset()), variants, self._phones)
        (scores,) = PhoneLoop(self._phones, [self._phones.mixtures(graph.senones)]).score(features)
        scores[:, SILENCE] = scores[:, -1] = np.maximum(scores[:, SILENCE], RIVALS.other_sound)
        search = BeamSearch(graph.network, np.inf)
        search.advance(scores)
        own, *others = (search.score_at([end]) for end in ends)
        return [its - own if own > -math.inf else 0.0 for its in others]
