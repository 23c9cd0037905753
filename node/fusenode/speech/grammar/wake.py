"""Adds a wake word, and phrases that are always heard, to a grammar."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from fusenode.speech.grammar.automaton import Arc, Grammar
from fusenode.speech.grammar.meaning import Meaning


@dataclass(frozen=True)
class WakeGrammar(Grammar):
    """A grammar whose sentences begin with the words `wake`, except for those in `always`.

    `jsgf` is the text of the grammar without either.
    """

    wake: tuple[str, ...] = ()
    always: tuple[tuple[str, ...], ...] = ()

    def meaning(self, words: Sequence[str]) -> Meaning | None:
        is_woken = tuple(words[: len(self.wake)]) == self.wake
        return super().meaning(words[len(self.wake) :] if is_woken else words)


def with_wake(
    grammar: Grammar, wake: Sequence[str], always: Sequence[Sequence[str]]
) -> WakeGrammar:
    shift = len(wake)
    arcs = [Arc(node, word, node + 1) for node, word in enumerate(wake)]
    arcs += [Arc(source + shift, word, target + shift) for source, word, target in grammar.arcs]
    finals, new_nodes = {node + shift for node in grammar.finals}, count(grammar.node_count + shift)
    for phrase in always:
        if wake or not grammar.accepts(phrase):
            nodes = [0, *(next(new_nodes) for _ in phrase)]
            arcs += map(Arc, nodes, phrase, nodes[1:])
            finals.add(nodes[-1])
    phrases = tuple(map(tuple, always))
    return WakeGrammar(
        arcs, frozenset(finals), grammar.jsgf, grammar._expanded, tuple(wake), phrases
    )
