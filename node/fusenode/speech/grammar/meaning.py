"""Finds a sentence's intent and slots, from its path through the expanded rules."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from fusenode.speech.grammar.numbers import value_of

Slots: TypeAlias = dict[str, str | int | float]

_UNTAGGED = "number"


class Meaning(NamedTuple):
    """What a sentence asks for.

    Attributes:
        intent: The name of the public rule that it matches.
        slots: For each tag, the words that the tagged item matched, or their value if they are
            one number of the grammar.
    """

    intent: str
    slots: Slots


class Context(NamedTuple):
    """Where in the rules a move comes from."""

    intent: str = ""
    tags: tuple[str, ...] = ()
    number: str = ""  # "number" or "range" inside one


class Move(NamedTuple):
    word: str  # empty for an epsilon transition
    target: int
    context: Context = Context()
    begins_number: bool = False


def find_meaning(moves: Sequence[Sequence[Move]], words: Sequence[str]) -> Meaning | None:
    """Returns None unless the words lead from node 0 to node 1. `moves` is indexed by node."""
    if not words or not (path := _first_path(moves, words)):
        return None
    items: list[tuple[Context, list[str]]] = []  # each is one word, or the words of one number
    for move in path:
        if move.begins_number or (move.word and not move.context.number):
            items.append((move.context, []))
        if move.word:
            items[-1][1].append(move.word)
    by_slot: dict[str, list[tuple[Context, list[str]]]] = {}
    untagged = 0
    for context, said in items:
        names = set(context.tags)
        if context.number == "range" and not names:
            untagged += 1
            names = {_UNTAGGED if untagged == 1 else f"{_UNTAGGED}_{untagged}"}
        for name in sorted(names):
            by_slot.setdefault(name, []).append((context, said))
    return Meaning(items[0][0].intent, {name: _value(each) for name, each in by_slot.items()})


def _value(items: Sequence[tuple[Context, list[str]]]) -> str | int | float:
    words = [word for _, said in items for word in said]
    return value_of(words) if len(items) == 1 and items[0][0].number else " ".join(words)


def _first_path(moves: Sequence[Sequence[Move]], words: Sequence[str]) -> list[Move]:
    """Searches depth first, so that the earlier of two rules or alternatives wins."""
    path: list[Move] = []
    stack, visited = [(move, 0, 0) for move in reversed(moves[0])], set()
    while stack:
        move, place, depth = stack.pop()
        if move.word and (place == len(words) or move.word != words[place]):
            continue
        place += bool(move.word)
        if (move.target, place) not in visited:
            visited.add((move.target, place))
            path[depth:] = [move]
            if (move.target, place) == (1, len(words)):
                return path
            stack += [(onward, place, depth + 1) for onward in reversed(moves[move.target])]
    return []
