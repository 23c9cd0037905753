"""The syntax tree of a grammar's rules."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Expression:
    """A node of a rule's syntax tree.

    A word or a rule has a `name`, and the others have `parts`. A repeat is once or more. A tag, a
    number and a range each mark their one part, and a tag has a `name` too.
    """

    kind: Literal["word", "rule", "sequence", "choice", "repeat", "tag", "number", "range"]
    parts: tuple["Expression", ...] = ()
    name: str = ""


NULL, VOID = Expression("sequence"), Expression("choice")


class Rules(NamedTuple):
    bodies: dict[str, Expression]
    public: list[str]


def sequence(*parts: Expression | str) -> Expression:
    return Expression("sequence", tuple(map(_expression, parts)))


def choice(*parts: Expression | str) -> Expression:
    return Expression("choice", tuple(map(_expression, parts)))


def optional(part: Expression | str) -> Expression:
    return choice(part, NULL)


def _expression(part: Expression | str) -> Expression:
    return Expression("word", name=part) if isinstance(part, str) else part
