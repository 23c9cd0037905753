"""Frame-synchronous Viterbi beam search by token passing, on an endless stream.

Each row of the network keeps its few best tokens that have different word histories, which gives
an exact N-best list. A token points to a chain of word link records ("links"), one for each word
or pause that it has passed.
"""

import copy
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.decoding.network import BACKGROUND_CELLS, NO_WORD, WITHIN_WORD, SearchNetwork
from fusenode.speech.kernels import kernel

_RANKS = 4  # tokens kept in each row
_NO_LINK = -1
_TOKEN = np.dtype([("score", "f8"), ("history", "i8"), ("link", "i8")])  # history: a hash of words
_LINK = np.dtype([("word", "i8"), ("end", "i8"), ("parent", "i8")])


class WordSpan(NamedTuple):
    """A word's index in the vocabulary, its first frame, and the frame after its last."""

    word: int
    start: int
    end: int


class SearchPath(NamedTuple):
    score: float
    spans: list[WordSpan]  # the completed words
    current: WordSpan | None  # the word in progress, once half of its states are passed
    node: int | None  # the grammar node at which the path is pausing, if any


class BeamSearch:
    """The state of one search. Paths more than `beam` below the best are dropped."""

    def __init__(self, network: SearchNetwork, beam: float = 150.0) -> None:
        self._network, self._beam = network, beam
        self._cells = len(network.state)
        self._tokens = np.zeros((network.target.max() + 1, _RANKS), _TOKEN)
        self._scores = self._tokens["score"]
        self._scores[:] = -np.inf
        self._tokens[self._cells, 0] = 0, 0, 0
        self._links = np.zeros(8192, _LINK)
        self._links[0] = NO_WORD, 0, _NO_LINK
        self._link_count = _collect_garbage(self._tokens, self._links, 1)
        self.frame = 0

    def advance(self, scores: Floats) -> None:
        """Passes the tokens through `scores`, which is float32 (frames, states + 1)."""
        needed = len(scores) * (len(self._tokens) - self._cells) * _RANKS
        if self._link_count + needed > len(self._links):
            self._link_count = _collect_garbage(self._tokens, self._links, self._link_count)
            if (size := 2 * (self._link_count + needed)) > len(self._links):
                self._links = self._links_copied(size)
        self._link_count = _advance(
            *self._network,
            scores,
            self._tokens,
            self._links,
            self._link_count,
            self.frame,
            self._beam,
        )
        self.frame += len(scores)

    def copy(self) -> "BeamSearch":
        clone = copy.copy(self)
        clone._tokens = self._tokens.view(np.int64).copy().view(_TOKEN)  # records copy slowly
        clone._links = self._links_copied(len(self._links))
        clone._scores = clone._tokens["score"]
        return clone

    @property
    def score(self) -> float:
        return float(self._scores[: self._cells, 0].max())

    @property
    def background(self) -> float:
        """The score of "no command so far"."""
        return float(self._scores[:BACKGROUND_CELLS, 0].max())

    def score_at(self, nodes: Sequence[int]) -> float:
        """Returns the best score at any of these grammar nodes."""
        return float(self._scores[self._cells :, 0][list(nodes)].max(initial=-np.inf))

    def best(self) -> SearchPath:
        return self._path(int(self._scores[: self._cells, 0].argmax()), 0)

    def rivals(self, margin: float) -> list[SearchPath]:
        """Returns competing paths within `margin` of the best, one for each word history."""
        scores = self._scores[: self._cells, 0]
        rows = np.flatnonzero(scores > scores.max() - margin)
        return self._distinct(rows, np.zeros_like(rows))

    def sentences(self, finals: Collection[int]) -> list[SearchPath]:
        """Returns the paths that are now at one of these nodes, the best first."""
        rows = self._cells + np.array(sorted(finals))
        alive, ranks = np.nonzero(self._scores[rows] > -np.inf)
        return self._distinct(rows[alive], ranks)

    def forget_words(self) -> None:
        """Ends every path that has begun a sentence."""
        self._scores[BACKGROUND_CELLS:] = -np.inf

    def _links_copied(self, size: int) -> np.ndarray:
        links = np.empty(size, _LINK)
        links[: self._link_count] = self._links[: self._link_count]
        return links

    def _distinct(self, rows: Ints, ranks: Ints) -> list[SearchPath]:
        """Returns the best path of each word history among these tokens, for up to 8."""
        tokens = self._tokens[rows, ranks]
        places: dict[int, int] = {}
        order = np.argsort(-tokens["score"], kind="stable")
        for history, place in zip(tokens["history"][order].tolist(), order.tolist(), strict=True):
            places.setdefault(history, place)
        return [self._path(rows[place], ranks[place]) for place in list(places.values())[:8]]

    def _path(self, row: int, rank: int) -> SearchPath:
        score, _, link = self._tokens.item(row, rank)
        links = []
        while link != _NO_LINK:
            links.append(self._links.item(link))
            link = links[-1][-1]
        spans = [
            WordSpan(word, before[1], end)
            for (word, end, _), before in pairwise(links)
            if word != NO_WORD
        ][::-1]
        if row >= self._cells:
            return SearchPath(score, spans, None, row - self._cells)
        network, arc = self._network, self._network.arc[row]
        if network.word[arc] == NO_WORD:
            return SearchPath(score, spans, None, int(network.target[arc]) - self._cells)
        if network.word[arc] == WITHIN_WORD:
            return SearchPath(score, spans, None, None)
        current = WordSpan(int(network.word[arc]), links[0][1], self.frame)
        half_over = 2 * row >= network.first_cell[arc] + network.last_cell[arc]
        return SearchPath(score, spans, current if half_over else None, None)


@kernel
def _insert_token(tokens: np.ndarray, row: int, score: float, history: int, link: int) -> None:
    """Inserts a token into a row, sorted by score. Only the best of a history is kept."""
    place = _RANKS - 1
    for rank in range(_RANKS):
        if tokens[row, rank].score == -np.inf or tokens[row, rank].history == history:
            place = rank
            break
    if score <= tokens[row, place].score:
        return
    while place and tokens[row, place - 1].score < score:
        tokens[row, place] = tokens[row, place - 1]
        place -= 1
    token = tokens[row, place]
    token.score, token.history, token.link = score, history, link


@kernel
def _advance(
    state: Ints,
    previous: Ints,
    log_enter: Floats,
    log_stay: Floats,
    _arc: Ints,
    _first_cell: Ints,
    last_cell: Ints,
    target: Ints,
    word: Ints,
    log_leave: Floats,
    scores: Floats,
    tokens: np.ndarray,
    links: np.ndarray,
    link_count: int,
    first_frame: int,
    beam: float,
) -> int:
    """Runs the Viterbi recursion for each frame, and returns the new number of links.

        token(cell) = score(state) + max(token(cell) + stay, token(previous) + enter)

    The maximum is taken separately for each word history.
    """
    cells = len(state)
    for frame in range(len(scores)):
        best = -np.inf
        for row in range(len(tokens)):
            best = max(best, tokens[row, 0].score)
        # 1. Move tokens within arcs. Going backwards lets the update be done in place.
        for cell in range(cells - 1, -1, -1):
            threshold = best - beam if cell >= BACKGROUND_CELLS else -np.inf
            if tokens[cell, 0].score == -np.inf and tokens[previous[cell], 0].score <= threshold:
                continue
            emission = scores[frame, state[cell]]
            for rank in range(_RANKS):
                token = tokens[cell, rank]
                if token.score <= threshold:
                    token.score = -np.inf
                token.score += log_stay[cell] + emission
            for rank in range(_RANKS):
                token = tokens[previous[cell], rank]
                if token.score <= threshold:
                    break
                score = token.score + log_enter[cell] + emission
                _insert_token(tokens, cell, score, token.history, token.link)

        # 2. Move tokens from the ends of arcs to their nodes.
        for row in range(cells, len(tokens)):
            for rank in range(_RANKS):
                tokens[row, rank].score = -np.inf
        for arc in range(len(word)):
            for rank in range(_RANKS):
                token = tokens[last_cell[arc], rank]
                if token.score == -np.inf:
                    break
                history = token.history
                if word[arc] >= 0:
                    history = history * 1_000_003 + word[arc] + 1
                # Until step 3, `link` holds the arc and rank that the token came from.
                _insert_token(
                    tokens, target[arc], token.score + log_leave[arc], history, arc * _RANKS + rank
                )

        # 3. Record a link for each token that has completed a word or a pause.
        for row in range(cells, len(tokens)):
            for rank in range(_RANKS):
                token = tokens[row, rank]
                if token.score == -np.inf:
                    break
                arc, source_rank = divmod(token.link, _RANKS)
                parent = tokens[last_cell[arc], source_rank].link
                if word[arc] == WITHIN_WORD:
                    token.link = parent
                    continue
                link = links[link_count]
                link.word, link.end = word[arc], first_frame + frame + 1
                link.parent = parent if token.history else _NO_LINK
                token.link = link_count
                link_count += 1
    return link_count


@kernel
def _collect_garbage(tokens: np.ndarray, links: np.ndarray, link_count: int) -> int:
    """Discards the links that no active token reaches, and returns how many remain.

    A parent always has a lower index than its children, so one pass can renumber them.
    """
    used = np.zeros(link_count, np.bool_)
    for token in tokens.ravel():
        link = token.link if token.score > -np.inf else _NO_LINK
        while link != _NO_LINK and not used[link]:
            used[link] = True
            link = links[link].parent
    places, kept = np.empty(link_count, np.int64), 0
    for link in range(link_count):
        if used[link]:
            if links[link].parent != _NO_LINK:
                links[link].parent = places[links[link].parent]
            links[kept], places[link] = links[link], kept
            kept += 1
    for token in tokens.ravel():
        if token.score > -np.inf:
            token.link = places[token.link]
    return kept
