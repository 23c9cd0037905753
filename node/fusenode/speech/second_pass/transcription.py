"""Finds the grammar's sentences that Whisper thinks most likely, and its own free transcript.

A beam search follows the grammar, and a greedy search beside it follows nothing. Tokens that have
the same letters count as one, with the sum of their probabilities.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.second_pass.parameters import SEARCH
from fusenode.speech.second_pass.spelling import SpelledGrammar, SpellingPosition, Step
from fusenode.speech.whisper.network import TokenTree
from fusenode.speech.whisper.tokens import Tokens, letters_of

Sentence: TypeAlias = tuple[str, ...]


class Transcription(NamedTuple):
    """What Whisper heard. Each score is the natural log of a transcript's probability."""

    sentences: dict[Sentence, float]  # complete sentences of the grammar
    unfinished: float  # the best beginning of a sentence
    free: list[tuple[str, float]]  # the text and the probability of each token

    @property
    def free_score(self) -> float:
        return sum(math.log(probability) for _, probability in self.free)


class _Branch(NamedTuple):
    """A transcript so far. Its last `token` is not yet in the tree, and follows `parent`."""

    probability: float
    parent: int
    token: int
    marks: int = 0  # the tokens without letters with which it ends

    @property
    def edge(self) -> tuple[int, int]:
        return self.parent, self.token


class _Tip(NamedTuple):
    """A transcript whose last token is in the tree."""

    probability: float
    node: int
    marks: int


def transcribe(
    tree: TokenTree,
    tokens: Tokens,
    grammar: SpelledGrammar,
    prompt: Sequence[int],
    proposals: Sequence[Sentence],
    *,
    max_tokens: int,
    whole: bool,
) -> Transcription:
    """Searches one utterance.

    The `proposals` are scored even if they are unlikely, unless another sentence has ended far
    ahead. Without `whole`, the free transcript stops as soon as no sentence of the grammar can
    compete with it.
    """
    tree.clear()
    start = [*prompt, *tokens.start]
    logits = tree.grow(range(TokenTree.ROOT, len(start) - 1), start, last=1)
    rows = {len(tree) - 1: next_token(logits[0], tokens)}
    beam = {Step((), SpellingPosition(0)): _Tip(1.0, len(tree) - 1, 0)}
    free_node: int | None = len(tree) - 1
    free, free_probability = [], 1.0
    sentences, unfinished = defaultdict[Sentence, float](float), 0.0
    for _ in range(max_tokens):
        for (words, position), (probability, node, _) in beam.items():
            if words and not position.letters:
                ended = probability * float(rows[node][tokens.end])
                if position.node in grammar.finals:
                    sentences[words] += ended
                else:
                    unfinished = max(unfinished, ended)
        free_branch = None
        if free_node is not None:
            token, probability = _best_token(rows[free_node], tokens)
            free.append((tokens.texts[token] if token < tokens.end else "", probability))
            free_probability *= probability
            free_branch = (
                _Branch(free_probability, free_node, token) if token < tokens.end else None
            )
        best = max(sentences.values(), default=0.0)
        branches = _prune(
            _extend(beam, rows, grammar), grammar, proposals, sentences, free_probability
        )
        if free_probability < best or not (branches or sentences or unfinished or whole):
            free_branch = None
        growing = [*branches.values(), *([free_branch] if free_branch else [])]
        if not growing:
            break
        pairs = dict.fromkeys(branch.edge for branch in growing)
        nodes = {pair: len(tree) + n for n, pair in enumerate(pairs)}
        logits = tree.grow([pair[0] for pair in pairs], [pair[1] for pair in pairs], len(pairs))
        rows = {n: next_token(row, tokens) for n, row in zip(nodes.values(), logits, strict=True)}
        beam = {step: _Tip(b.probability, nodes[b.edge], b.marks) for step, b in branches.items()}
        free_node = nodes[free_branch.edge] if free_branch else None
    scores = {words: math.log(each) for words, each in sentences.items() if each}
    return Transcription(scores, math.log(unfinished) if unfinished else -math.inf, free)


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(np.maximum(logits - logits.max(), -60))  # denormal numbers would be slow
    return np.asarray(odds / odds.sum())


def next_token(logits: Floats, tokens: Tokens) -> Floats:
    logits[tokens.numerals] = -np.inf
    return _softmax(logits[: tokens.end + 1])


def _best_token(row: Floats, tokens: Tokens) -> tuple[int, float]:
    """Returns the most likely token, and the probability of all that have the same letters."""
    token = int(row.argmax())
    alike = tokens.spelled(letters_of(tokens.texts[token])) if token < tokens.end else ()
    return token, float(row[list(alike)].sum() if token in alike else row[token])


def _extend(
    beam: dict[Step, _Tip], rows: dict[int, Floats], grammar: SpelledGrammar
) -> dict[Step, _Branch]:
    """Adds each allowed token to each transcript, and merges those with the same words.

    Punctuation is limited, because an unlikely transcript would otherwise add it without end.
    """
    branches: dict[Step, _Branch] = {}
    for (words, position), (probability, node, marks) in beam.items():
        for step, share, token in _steps(rows[node], position, grammar):
            key, new = Step(words + step.words, step.position), probability * share
            is_mark = key == (words, position)
            if is_mark and marks == SEARCH.max_marks:
                continue
            branch = _Branch(new, node, token, marks + 1 if is_mark else 0)
            if old := branches.get(key):
                branch = max(old, branch)._replace(probability=old.probability + new)
            branches[key] = branch
    return branches


def _steps(
    row: Floats, position: SpellingPosition, grammar: SpelledGrammar
) -> Iterator[tuple[Step, float, int]]:
    """Yields each step from a position, with its probability and its most likely token."""
    steps, tokens, firsts = grammar.continuations(position)
    shares, numbers, bounds = row[tokens].tolist(), tokens.tolist(), [*firsts.tolist(), len(tokens)]
    for step, first, end in zip(steps, bounds, bounds[1:], strict=False):
        own = shares[first:end]
        yield step, sum(own), numbers[first + own.index(max(own))]


def _prune(
    branches: dict[Step, _Branch],
    grammar: SpelledGrammar,
    proposals: Sequence[Sentence],
    sentences: dict[Sentence, float],
    free_probability: float,
) -> dict[Step, _Branch]:
    """Keeps the best few transcripts, and the best one that can still become each proposal."""
    ranked = sorted(branches, key=branches.__getitem__, reverse=True)
    best = max(
        [*sentences.values(), *(branches[step].probability for step in ranked[:1])], default=0
    )
    floor = max(best * math.exp(-SEARCH.beam), free_probability * math.exp(-SEARCH.free_beam))
    kept = [step for step in ranked[: SEARCH.width] if branches[step].probability > floor]

    def promise(step: Step) -> float:
        """Without a reward for letters, an unlikely sentence would only ever add punctuation."""
        letters = len("".join(step.words) + step.position.letters)
        return math.log(branches[step].probability or 1e-300) + SEARCH.letter_reward * letters

    hopeless = max(sentences.values(), default=1e-90) * math.exp(-SEARCH.proposal_beam)
    for proposal in proposals:
        leading = (step for step in ranked if _leads_to(step, proposal, grammar))
        step = max(leading, key=promise, default=None)
        if step and branches[step].probability > max(sentences.get(proposal, 0) / 3, hopeless):
            kept.append(step)
    return {step: branches[step] for step in kept}


def _leads_to(step: Step, sentence: Sentence, grammar: SpelledGrammar) -> bool:
    count, letters = len(step.words), step.position.letters
    if step.words != sentence[:count]:
        return False
    spellings = grammar.spellings[sentence[count]] if count < len(sentence) else ()
    return not letters or any(each.startswith(letters) and each != letters for each in spellings)
