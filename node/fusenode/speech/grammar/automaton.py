"""The sentences that may be said, as a minimal finite automaton over words."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fusenode.core.errors import InputError
from fusenode.core.files import lines_of
from fusenode.speech.grammar.expressions import Expression, Rules
from fusenode.speech.grammar.jsgf import parse_jsgf, written_words
from fusenode.speech.grammar.meaning import Context, Meaning, Move, find_meaning

MAX_ARCS = 5_000
_MAX_EXPANDED = 50_000  # before minimising
# limits compile time; the longest allowed run of optional words takes 20,000
_MAX_VISITS = 1_000_000
_MAX_LINES = 50_000


class Arc(NamedTuple):
    source: int
    word: str
    target: int


@dataclass(frozen=True)
class Grammar:
    """The sentences that a speech model can recognise, as a finite automaton over words.

    Make one with `from_text`, `from_jsgf`, `word_loop` or `fusenode.read_grammar`.

    Attributes:
        arcs: The transitions, as (source node, word, target node). Sentences begin at node 0, to
            which no arc returns.
        finals: The nodes at which a sentence may end.
        jsgf: The grammar as JSGF text, or None for a word loop.
    """

    arcs: Sequence[Arc]
    finals: frozenset[int]
    jsgf: str | None = None
    _expanded: Sequence[Sequence[Move]] = field(default=(), compare=False, repr=False)

    @classmethod
    def word_loop(cls, words: Iterable[str]) -> "Grammar":
        """Returns a grammar that accepts one or more of `words`, in any order."""
        return cls(
            [Arc(node, word, 1) for word in sorted(words) for node in (0, 1)], frozenset([1])
        )

    @classmethod
    def from_jsgf(
        cls, text: str, name: str = "the grammar", *, known: Collection[str] = ()
    ) -> "Grammar":
        """Compiles JSGF text. The grammar accepts the sentences of all public rules.

        Args:
            text: The grammar in the JSpeech Grammar Format.
            name: What error messages call the text, such as its file name.
            known: Numerals that are words of the model. The others are spelled out in English.

        Raises:
            InputError: The text is invalid, allows no sentence, or needs more than 5,000 arcs.
        """
        try:
            expansion = _Expansion(parse_jsgf(text, name, known), name)
            moves, finals = expansion.deterministic()
        except RecursionError:
            raise _too_large(name) from None
        arcs, finals = _minimise(moves, finals)
        if not arcs:
            raise InputError(f"{name} allows no sentence; give a public rule some words")
        if len(arcs) > MAX_ARCS:
            raise _too_large(name)
        return cls(arcs, frozenset(finals), text, expansion.moves)

    @classmethod
    def from_text(cls, text: str, name: str = "the grammar") -> "Grammar":
        """Compiles either JSGF or a plain list of phrases.

        Args:
            text: JSGF, or one phrase on each line, where # begins a comment.
            name: What error messages call the text, such as its file name.

        Raises:
            InputError: The text is empty, invalid or too large.
        """
        whole = lines_of(text.lstrip("\ufeff"), name, _MAX_LINES)
        lines = [line.partition("#")[0] for line in whole]
        if "#jsgf" in text.lower() or re.search("[<>=]", "".join(lines)):
            return cls.from_jsgf(text, name)
        phrases = (_phrase(line, f"{name}, line {n}") for n, line in enumerate(lines, 1))
        if not (sentences := list(filter(None, phrases))):
            raise InputError(f"{name} is empty; write one command to a line")
        options = " | ".join(f'"{sentence}"' for sentence in sentences)
        return cls.from_jsgf(f"public <command> = {options};", name)

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return 1 + max(arc.target for arc in self.arcs)

    @property
    def vocabulary(self) -> list[str]:
        """All words of the grammar, sorted."""
        return sorted({arc.word for arc in self.arcs})

    def accepts(self, words: Sequence[str]) -> bool:
        """Returns whether `words`, in lower case, form a complete sentence of the grammar."""
        moves = {(source, word): target for source, word, target in self.arcs}
        node = 0
        for word in words:
            node = moves.get((node, word), -1)
        return node in self.finals

    def meaning(self, words: Sequence[str]) -> Meaning | None:
        """Returns the intent and the slots of a sentence.

        Args:
            words: The sentence's words, in lower case.

        Returns:
            None if they are not a sentence of the grammar, or if it is a word loop.
        """
        return find_meaning(self._expanded, words) if self._expanded else None

    def keeping_numerals(self, known: Collection[str]) -> "Grammar":
        """Returns the grammar with those numerals left as they are that are `known` words."""
        if self.jsgf and any(word.lstrip("-").isdigit() for word in known):
            return self.from_jsgf(self.jsgf, known=known)
        return self

    def check_vocabulary(self, known: Collection[str]) -> None:
        """Checks that every word of the grammar was trained.

        Args:
            known: The words that the training clips contain.

        Raises:
            InputError: The grammar has other words.
        """
        if unknown := [word for word in self.vocabulary if word not in known]:
            listed = ", ".join(unknown[:8]) + (" and more" if len(unknown) > 8 else "")
            raise InputError(
                f"the grammar has words that no training clip says: {listed}; "
                "record them or take them out"
            )


def _phrase(line: str, place: str) -> str:
    """Returns a line's phrase without its bullet or number. Two phrases on a line are an error."""
    if re.search(r"[|()\[\]]", line):
        raise InputError(f"{place}: brackets and | need JSGF; write public <go> = go (in | out);")
    cells = map(written_words, re.split("[,;\t]", re.sub(r"^\s*([-*•]|\d+\.)\s", "", line)))
    phrases = [" ".join(words) for words in cells if words]
    if len(phrases) > 1:
        raise InputError(f"{place}: write one command to a line, with no comma, semicolon or tab")
    return "".join(phrases)


class _Expansion:
    """Expands rules into a nondeterministic automaton, by Thompson's construction.

    It starts at node 0 and accepts at node 1. A move with an empty word is an epsilon
    transition.
    """

    def __init__(self, rules: Rules, name: str) -> None:
        self._rules, self._name = rules, name
        self.moves: list[list[Move]] = [[], []]
        self._expanding: dict[str, tuple[int, int]] = {}
        self._size = self._visits = 0
        for rule in rules.public:
            self._connect(Expression("rule", name=rule), 0, 1, Context(rule))

    def deterministic(self) -> tuple[list[dict[str, int]], set[int]]:
        """Returns each node's moves and the final nodes, by the subset construction.

        Node 0 is never reused for a later subset, so that no arc returns to it.
        """
        epsilon = [[move.target for move in moves if not move.word] for moves in self.moves]
        word_moves = [[move[:2] for move in moves if move.word] for moves in self.moves]
        subsets, numbers = [self._closure([0], epsilon)], dict[frozenset[int], int]()
        number_after: dict[frozenset[int], int] = {}  # by the nodes that a word leads to
        moves = []
        for subset in subsets:
            targets: dict[str, list[int]] = {}
            for word, target in sorted(move for node in subset for move in word_moves[node]):
                targets.setdefault(word, []).append(target)
            self._count_work(len(targets), visits=sum(map(len, targets.values())))
            move = {}
            for word, nodes in targets.items():
                if (entered := frozenset(nodes)) not in number_after:
                    reached = self._closure(entered, epsilon)
                    if reached not in numbers:
                        numbers[reached] = len(subsets)
                        subsets.append(reached)
                    number_after[entered] = numbers[reached]
                move[word] = number_after[entered]
            moves.append(move)
        return moves, {number for subset, number in numbers.items() if 1 in subset}

    def _connect(self, expression: Expression, source: int, target: int, context: Context) -> None:
        kind, parts = expression.kind, expression.parts
        if kind == "tag":
            tags = (*context.tags, expression.name)
            self._connect(parts[0], source, target, context._replace(tags=tags))
            return
        self._count_work()
        if kind == "choice":
            for part in parts:
                self._connect(part, source, target, context)
        elif kind == "rule":
            self._call(expression.name, source, target, context)
        elif kind == "repeat":
            first, last = self._node(), self._node()
            self.moves[source].append(Move("", first))
            self._connect(parts[0], first, last, context)
            self.moves[last] += [Move("", first), Move("", target)]
        elif kind in ("number", "range"):
            first, context = self._node(), context._replace(number=kind)
            self.moves[source].append(Move("", first, context, begins_number=True))
            self._connect(parts[0], first, target, context)
        elif parts:
            nodes = [source, *(self._node() for _ in parts[1:]), target]
            for index, part in enumerate(parts):
                self._connect(part, nodes[index], nodes[index + 1], context)
        else:
            self.moves[source].append(Move(expression.name, target, context))

    def _call(self, rule: str, source: int, target: int, context: Context) -> None:
        """Expands a reference to a rule. Recursion is allowed only at a rule's end."""
        if rule not in self._rules.bodies:
            raise InputError(f"{self._name} uses <{rule}> but does not define it; add the rule")
        if rule not in self._expanding:
            entry, _ = self._expanding[rule] = self._node(), target
            self._connect(self._rules.bodies[rule], entry, target, context)
            del self._expanding[rule]
        elif self._expanding[rule][1] == target:
            entry = self._expanding[rule][0]
        else:
            raise InputError(f"{self._name}: <{rule}> refers to itself before its end; use + or *")
        self.moves[source].append(Move("", entry))

    def _closure(self, nodes: Iterable[int], epsilon: Sequence[Sequence[int]]) -> frozenset[int]:
        """Returns the epsilon closure of the nodes."""
        reached, queue = set(), list(nodes)
        for node in queue:
            if node not in reached:
                reached.add(node)
                queue += epsilon[node]
        self._count_work(0, visits=len(queue))
        return frozenset(reached)

    def _node(self) -> int:
        self.moves.append([])
        return len(self.moves) - 1

    def _count_work(self, size: int = 1, visits: int = 0) -> None:
        """Counts the work done, and raises InputError when it exceeds the limits."""
        self._size += size
        self._visits += visits
        if self._size > _MAX_EXPANDED or self._visits > _MAX_VISITS:
            raise _too_large(self._name)


def _minimise(moves: list[dict[str, int]], finals: set[int]) -> tuple[list[Arc], set[int]]:
    """Minimises an automaton: drops nodes that reach no final one, and merges equivalent ones."""
    entries: list[list[tuple[str, int]]] = [[] for _ in moves]
    for source, move in enumerate(moves):
        for word, target in move.items():
            entries[target].append((word, source))
    alive, queue = set(), list(finals)
    for node in queue:
        if node not in alive:
            alive.add(node)
            queue += [source for _, source in entries[node]]
    moves = [{word: node for word, node in move.items() if node in alive} for move in moves]
    classes = _equivalence_classes(
        [each if n in alive else [] for n, each in enumerate(entries)], finals
    )
    arcs = {Arc(classes[s], w, classes[t]) for s, move in enumerate(moves) for w, t in move.items()}
    return sorted(arcs), {classes[node] for node in finals}


def _equivalence_classes(
    entries: Sequence[Sequence[tuple[str, int]]], finals: set[int]
) -> list[int]:
    """Returns each node's equivalence class, by Hopcroft's partition refinement.

    `entries` has the word and the source of each move into each node. The classes are numbered
    in the order of their first nodes.
    """
    blocks = [{0}, set(range(1, len(entries))) - finals, set(finals)]
    block_of = [0] + [1 + (node in finals) for node in range(1, len(entries))]
    waiting = [0, 1, 2]
    while waiting:
        sources_by_word = defaultdict(list)
        for node in blocks[waiting.pop()]:
            for word, source in entries[node]:
                sources_by_word[word].append(source)
        for sources in sources_by_word.values():
            parts = defaultdict(set)
            for source in sources:
                parts[block_of[source]].add(source)
            for number, part in parts.items():
                if len(part) == len(block := blocks[number]):
                    continue
                # Only the smaller half moves and waits, which keeps the work at n log n.
                smaller = part if 2 * len(part) <= len(block) else block - part
                block -= smaller
                for node in smaller:
                    block_of[node] = len(blocks)
                waiting.append(len(blocks))
                blocks.append(smaller)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(block, len(numbers)) for block in block_of]


def _too_large(name: str) -> InputError:
    return InputError(f"{name} expands past the limit of {MAX_ARCS} word arcs; simplify it")
