"""Parses the JSpeech Grammar Format into trees. Weights other than 0 are ignored.

It adds one thing to the format: a range of whole numbers, such as 1..20.
"""

import logging
import re
import unicodedata
from collections.abc import Collection
from typing import NoReturn

from fusenode.core.errors import InputError
from fusenode.speech.grammar import numbers
from fusenode.speech.grammar.expressions import (
    NULL,
    VOID,
    Expression,
    Rules,
    choice,
    optional,
    sequence,
)

log = logging.getLogger(__name__)

_TOKEN = re.compile(
    r"""(?P<skip> \s+ | //[^\n]* | /\*.*?\*/ | \#(?i:JSGF)[^;\n]*;?
              | \#[^\n]* | \{ (?P<tag> (?:\\.|[^}\\])* ) \} )
      | -?[0-9]{1,30} [ ]* (?:\.{2,3}|…) [ ]* -?[0-9] [^\s;=|*+()\[\]<>{}/"“”]*
      | <[^<>;=|]+> | "[^"\n]*" | “[^”\n]*” | /[\d.eEf+\- ]+/ | [;=|*+()\[\]]
      | [^\s;=|*+()\[\]<>{}/"“”]+""",
    re.VERBOSE | re.DOTALL,
)
# The escapes are the stops and commas of Chinese and Japanese, of Arabic, and of Devanagari.
_WORD = re.compile(
    r'[^\0\s.,;:!?¡¿"“”„«»…\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f\u060c\u061b\u061f\u0964]+'
)
_RANGE = re.compile(r"(-?[0-9]{1,30})\.\.(-?[0-9]{1,30})")
_RANGE_DOTS = re.compile(r"(?<=[0-9]) *(\.{2,3}|…) *(?=-?[0-9])")
_PUNCTUATION = '.,;:!?"“”'
_MAX_DEPTH = 50
_MAX_TOKENS, _MAX_WORDS = 100_000, 50_000


def spoken_words(text: str) -> list[str]:
    """Splits text into lower-case words without punctuation, so that texts can be compared."""
    return _WORD.findall(unicodedata.normalize("NFC", text).lower().replace("\u2019", "'"))


def written_words(text: str) -> list[str]:
    """Splits text as `spoken_words` does, but keeps the stops and commas between digits."""
    words = []
    for piece in _RANGE_DOTS.sub("..", text).split():
        is_numeric = re.search("[0-9][.,:]+-?[0-9]", piece)
        words += [piece.strip(_PUNCTUATION)] if is_numeric else spoken_words(piece)
    return words


def spelled_words(text: str, known: Collection[str] = ()) -> list[str]:
    """Splits text as `spoken_words` does, and spells out the numerals that are not `known`."""
    return [
        word
        for written in written_words(text)
        for word in (numbers.spell if _needs_spelling(written, known) else spoken_words)(written)
    ]


def parse_jsgf(text: str, name: str, known: Collection[str] = ()) -> Rules:
    """Returns the rules. Errors call the text `name`. Numerals that are `known` stay words."""
    return _Parser(text, name, known).rules()


def _needs_spelling(written: str, known: Collection[str]) -> bool:
    is_numeral = numbers.NUMERAL.fullmatch(written)
    return bool(is_numeral) and not all(word in known for word in spoken_words(written))


class _Parser:
    """A recursive descent parser."""

    def __init__(self, text: str, name: str, known: Collection[str]) -> None:
        self._known = known
        self._text, self._name = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")), name
        self._tokens: list[tuple[str, int]] = []  # (token, offset), in reverse order
        self._tags: dict[int, list[str]] = {}  # by the number of the token that follows them
        offset = self._word_count = 0
        while offset < len(self._text):
            if len(self._tokens) > _MAX_TOKENS:
                self._fail(f"it is over the limit of {_MAX_TOKENS:,} symbols; shorten it", offset)
            if not (match := _TOKEN.match(self._text, offset)):
                self._fail(f"{self._text[offset]!r} is not paired; close or remove it", offset)
            if not match["skip"]:
                self._tokens.append((match[0], offset))
            elif tag := (match["tag"] or "").strip():
                self._tags.setdefault(len(self._tokens), []).append(tag)
            offset = match.end()
        self._token_count = len(self._tokens)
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
        if stray := next(iter(self._tags.values()), None):
            log.warning("%s: ignoring {%.30s}; put a tag after its item", self._name, stray[0])
        return rules

    def _choice(self, depth: int) -> Expression:
        if depth > _MAX_DEPTH:
            self._fail(f"brackets are nested over {_MAX_DEPTH} deep; flatten the rule")
        options = [self._sequence(depth)]
        while self._take("|"):
            options.append(self._sequence(depth))
        return choice(*options)

    def _sequence(self, depth: int) -> Expression:
        weight = self._tokens.pop()[0] if self._next.startswith("/") else ""
        items = []
        while self._next not in ("", ";", "|", ")", "]", "=", "*", "+"):
            item = self._tagged(self._item(depth))
            while self._next in ("*", "+"):
                item = Expression("repeat", (item,))
                item = self._tagged(optional(item) if self._tokens.pop()[0] == "*" else item)
            items.append(item)
        if not items:
            self._fail("an alternative is empty; put a word or <NULL> there")
        never = re.fullmatch(r"/[0. f]+/", weight)
        return VOID if never else sequence(*items)

    def _tagged(self, item: Expression) -> Expression:
        """Returns the item that was just read, with the tags that follow it."""
        for tag in self._tags.pop(self._token_count + 1 - len(self._tokens), ()):
            item = Expression("tag", (item,), tag)
        return item

    def _item(self, depth: int) -> Expression:
        token, offset = self._tokens.pop()
        if token in ("(", "["):
            inner = self._choice(depth + 1)
            self._expect(")" if token == "(" else "]")
            return inner if token == "(" else optional(inner)
        if token.startswith("/"):
            self._fail("a weight must begin its alternative; move it there", offset)
        if token.startswith("<"):
            rule = _rule_name(token)
            return {"NULL": NULL, "VOID": VOID}.get(rule, Expression("rule", name=rule))
        words = written_words(token)
        self._word_count += len(words)
        if self._word_count > _MAX_WORDS:
            self._fail(f"it is over the limit of {_MAX_WORDS:,} words; shorten it", offset)
        return sequence(*(part for word in words for part in self._said(word, offset)))

    def _said(self, written: str, offset: int) -> list[Expression] | list[str]:
        """Returns how a word, a numeral or a range is said."""
        if ".." in written:
            ends = _RANGE.fullmatch(written)
            low, high = map(int, ends.groups()) if ends else (1, 0)
            if not -numbers.MAX_NUMBER <= low <= high <= numbers.MAX_NUMBER:
                self._fail(f"write {written:.40} like 1..20: low to high, up to 6 digits", offset)
            return [Expression("range", (self._range(low, high),))]
        if numbers.NUMERAL.fullmatch(written) and not numbers.is_code(written):
            if "." not in written and written != "-0":
                return [Expression("number", (self._range(int(written), int(written)),))]
            if _needs_spelling(written, self._known):
                return [Expression("number", (sequence(*numbers.spell(written)),))]
        return spelled_words(written, self._known)

    def _range(self, low: int, high: int) -> Expression:
        if all(str(number) in self._known for number in range(low, high + 1)):
            said, size = choice(*map(str, range(low, high + 1))), high - low
        else:
            said, size = numbers.spoken_range(low, high), min(high - low, 500)
        self._word_count += size
        return said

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
