"""Parses the JSpeech Grammar Format into trees. Tags, and weights other than 0, are ignored."""

import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from fusenode.core.errors import InputError

_TOKEN = re.compile(
    r"""(?P<skip> \s+ | //[^\n]* | /\*.*?\*/ | \#(?i:JSGF)[^;\n]*;?
              | \#[^\n]* | \{(?:\\.|[^}\\])*\} )
      | <[^<>;=|]+> | "[^"\n]*" | “[^”\n]*” | /[\d.eEf+\- ]+/ | [;=|*+()\[\]]
      | [^\s;=|*+()\[\]<>{}/"“”]+""",
    re.VERBOSE | re.DOTALL,
)
# The escapes are the stops and commas of Chinese and Japanese, of Arabic, and of Devanagari.
_WORD = re.compile(
    r'[^\0\s.,;:!?¡¿"“”„«»…\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f\u060c\u061b\u061f\u0964]+'
)
_MAX_DEPTH = 50
_MAX_TOKENS, _MAX_WORDS = 100_000, 50_000


@dataclass(frozen=True)
class Expression:
    """A node of a rule's syntax tree.

    `kind` is "word", "rule", "sequence", "choice" or "repeat" (once or more). A word or a rule
    has a `name`, and the others have `parts`.
    """

    kind: str
    parts: tuple["Expression", ...] = ()
    name: str = ""


NULL, VOID = Expression("sequence"), Expression("choice")


class Rules(NamedTuple):
    bodies: dict[str, Expression]
    public: list[str]


def spoken_words(text: str) -> list[str]:
    """Splits text into lower-case words without punctuation, so that texts can be compared."""
    return _WORD.findall(unicodedata.normalize("NFC", text).lower().replace("\u2019", "'"))


def parse_jsgf(text: str, name: str) -> Rules:
    """Returns the rules. `name` is what error messages call the text."""
    return _Parser(text, name).rules()


class _Parser:
    """A recursive descent parser."""

    def __init__(self, text: str, name: str) -> None:
        self._text, self._name = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")), name
        self._tokens: list[tuple[str, int]] = []  # (token, offset), in reverse order
        offset = self._word_count = 0
        while offset < len(self._text):
            if len(self._tokens) > _MAX_TOKENS:
                self._fail(f"it is over the limit of {_MAX_TOKENS:,} symbols; shorten it", offset)
            if not (match := _TOKEN.match(self._text, offset)):
                self._fail(f"{self._text[offset]!r} is not paired; close or remove it", offset)
            if not match["skip"]:
                self._tokens.append((match[0], offset))
            offset = match.end()
        self._tokens = [("", len(self._text.rstrip())), *reversed(self._tokens)]

    def rules(self) -> Rules:
        rules = Rules({}, [])
        if self._take("grammar"):
            self._tokens.pop() if self._next else self._fail("name the grammar")
            self._expect(";")
        while self._next:
            if self._next == "import":
                self._fail("imports are not supported; copy the rules into this file")
            public = self._take("public")
            if not self._next.startswith("<"):
                self._fail(f"{self._next[:30]!r} begins no rule; write one like public <go> = go;")
            if (rule := _rule_name(self._next)) in rules.bodies:
                self._fail(f"<{rule}> is defined twice; join the two with |")
            self._tokens.pop()
            self._expect("=")
            rules.bodies[rule] = self._choice(0)
            self._expect(";")
            if public:
                rules.public.append(rule)
        if not rules.public:
            raise InputError(f"{self._name} has no public rule; write one like public <go> = go;")
        return rules

    def _choice(self, depth: int) -> Expression:
        if depth > _MAX_DEPTH:
            self._fail(f"brackets are nested over {_MAX_DEPTH} deep; flatten the rule")
        options = [self._sequence(depth)]
        while self._take("|"):
            options.append(self._sequence(depth))
        return Expression("choice", tuple(options))

    def _sequence(self, depth: int) -> Expression:
        weight = self._tokens.pop()[0] if self._next.startswith("/") else ""
        items = []
        while self._next not in ("", ";", "|", ")", "]", "=", "*", "+"):
            item = self._item(depth)
            while self._next in ("*", "+"):
                item = Expression("repeat", (item,))
                item = Expression("choice", (item, NULL)) if self._tokens.pop()[0] == "*" else item
            items.append(item)
        if not items:
            self._fail("an alternative is empty; put a word or <NULL> there")
        never = re.fullmatch(r"/[0. f]+/", weight)
        return VOID if never else Expression("sequence", tuple(items))

    def _item(self, depth: int) -> Expression:
        token, offset = self._tokens.pop()
        if token in ("(", "["):
            inner = self._choice(depth + 1)
            self._expect(")" if token == "(" else "]")
            return inner if token == "(" else Expression("choice", (inner, NULL))
        if token.startswith("/"):
            self._fail("a weight must begin its alternative; move it there", offset)
        if token.startswith("<"):
            rule = _rule_name(token)
            return {"NULL": NULL, "VOID": VOID}.get(rule, Expression("rule", name=rule))
        words = spoken_words(token)
        self._word_count += len(words)
        if self._word_count > _MAX_WORDS:
            self._fail(f"it is over the limit of {_MAX_WORDS:,} words; shorten it", offset)
        return Expression("sequence", tuple(Expression("word", name=word) for word in words))

    @property
    def _next(self) -> str:
        return self._tokens[-1][0]

    def _take(self, token: str) -> bool:
        return self._next.lower() == token and bool(self._tokens.pop())

    def _expect(self, token: str) -> None:
        if not self._take(token):
            place = f"before {self._next[:30]!r}" if self._next else "at the end"
            self._fail(f"{token!r} is missing {place}; add it")

    def _fail(self, fault: str, offset: int | None = None) -> NoReturn:
        line = self._text.count("\n", 0, self._tokens[-1][1] if offset is None else offset) + 1
        raise InputError(f"{self._name}, line {line}: {fault}")


def _rule_name(token: str) -> str:
    """Returns the name in <name> or <grammar.name>."""
    return token[1:-1].strip().rpartition(".")[2]
