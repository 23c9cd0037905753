"""Frame-synchronous beam search by token passing, on a stream that never ends.

Every row of the network keeps its few best tokens with different word histories, which gives the
best sentences exactly. A token points to a chain of links, one for each word or pause behind it.
"""

import copy
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.compiling import kernel
from fusenode.speech.decoding.network import BACKGROUND_CELLS, NO_WORD, WITHIN_WORD, Network

_RANKS = 4
_NO_LINK = -1
_TOKEN = np.dtype([("score", "f8"), ("history", "i8"), ("link", "i8")])  # history: a hash of words
_LINK = np.dtype([("word", "i8"), ("end", "i8"), ("parent", "i8")])


class Span(NamedTuple):
    word: int
    start: int  # frames
    end: int


class Path(NamedTuple):
    score: float
    spans: list[Span]  # the words that are over
    current: Span | None  # the word being said, once it is half over
    node: int | None  # where in the grammar the path is pausing, if it is


class Search:
    def __init__(self, network: Network, beam: float = 150.0) -> None:
        self._network, self._beam = network, beam
        self._cells = len(network.state)
        self._tokens = np.zeros((network.target.max() + 1, _RANKS), _TOKEN)
        self._scores = self._tokens["score"]
        self._scores[:] = -np.inf
        self._tokens[self._cells, 0] = 0, 0, 0
        self._links = np.zeros(8192, _LINK)
        self._links[0] = NO_WORD, 0, _NO_LINK
        self._link_count = _collect(self._tokens, self._links, 1)
        self.frame = 0

    def advance(self, scores: Floats) -> None:
        """`scores` is (frames, states + 1), in float32."""
        needed = len(scores) * (len(self._tokens) - self._cells) * _RANKS
        if self._link_count + needed > len(self._links):
            self._link_count = _collect(self._tokens, self._links, self._link_count)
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

    def copy(self) -> "Search":
        twin = copy.copy(self)
        twin._tokens = self._tokens.view(np.int64).copy().view(_TOKEN)  # records copy slowly
        twin._links = self._links_copied(len(self._links))
        twin._scores = twin._tokens["score"]
        return twin

    @property
    def score(self) -> float:
        return float(self._scores[: self._cells, 0].max())

    @property
    def background(self) -> float:
        """The score of "no command so far"."""
        return float(self._scores[:BACKGROUND_CELLS, 0].max())

    def score_at(self, nodes: Sequence[int]) -> float:
        return float(self._scores[self._cells :, 0][list(nodes)].max(initial=-np.inf))

    def best(self) -> Path:
        return self._path(int(self._scores[: self._cells, 0].argmax()), 0)

    def rivals(self, margin: float) -> list[Path]:
        """The best path of each word history that is within the margin and best in some cell."""
        scores = self._scores[: self._cells, 0]
        rows = np.flatnonzero(scores > scores.max() - margin)
        return self._distinct(rows, np.zeros_like(rows))

    def sentences(self, finals: Collection[int]) -> list[Path]:
        """The different paths that are at one of these nodes now, the best first."""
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

    def _distinct(self, rows: Ints, ranks: Ints) -> list[Path]:
        tokens = self._tokens[rows, ranks]
        places: dict[int, int] = {}
        order = np.argsort(-tokens["score"], kind="stable")
        for history, place in zip(tokens["history"][order].tolist(), order.tolist(), strict=True):
            places.setdefault(history, place)
        return [self._path(rows[place], ranks[place]) for place in list(places.values())[:8]]

    def _path(self, row: int, rank: int) -> Path:
        score, _, link = self._tokens.item(row, rank)
        links = []
        while link != _NO_LINK:
            links.append(self._links.item(link))
            link = links[-1][-1]
        spans = [
            Span(word, before[1], end)
            for (word, end, _), before in pairwise(links)
            if word != NO_WORD
        ][::-1]
        if row >= self._cells:
            return Path(score, spans, None, row - self._cells)
        network, arc = self._network, self._network.arc[row]
        if network.word[arc] == NO_WORD:
            return Path(score, spans, None, int(network.target[arc]) - self._cells)
        if network.word[arc] == WITHIN_WORD:
            return Path(score, spans, None, None)
        current = Span(int(network.word[arc]), links[0][1], self.frame)
        half_over = 2 * row >= network.first_cell[arc] + network.last_cell[arc]
        return Path(score, spans, current if half_over else None, None)


@kernel
def _offer(tokens: np.ndarray, row: int, score: float, history: int, link: int) -> None:
    """Puts a token in its rank, in the place of a worse one with the same history."""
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
    """token(cell) = score(state) + max(token(cell) + stay, token(previous) + enter), by history."""
    cells = len(state)
    for frame in range(len(scores)):
        best = -np.inf
        for row in range(len(tokens)):
            best = max(best, tokens[row, 0].score)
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
                _offer(tokens, cell, score, token.history, token.link)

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
                # Until the winners are known, `link` says where a token came from.
                _offer(
                    tokens, target[arc], token.score + log_leave[arc], history, arc * _RANKS + rank
                )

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
def _collect(tokens: np.ndarray, links: np.ndarray, link_count: int) -> int:
    """Keeps only the links that a living token leads to. A parent comes before its children."""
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
