"""What a model stores for its second pass: Whisper, and what it must know of the grammar."""

import json
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.grammar.pronouncing import Pronunciations, look_up
from fusenode.speech.whisper.network import Whisper
from fusenode.speech.whisper.tokens import Tokens, letters_of

_EXAMPLES, _MAX_EXAMPLE_WORDS = 300, 20
_MAX_PROMPT_TOKENS = 56  # A longer prompt slows every utterance.


@dataclass(frozen=True, eq=False)
class Rescorer:
    """The stored part of the second pass.

    Attributes:
        name: The pretrained model that `whisper` was made from.
        spellings: For each word, the letters with which Whisper may write it.
        prompt: Sentences of the grammar. Whisper takes them for what was said just before, and
            so expects their words and their spelling.
        lexicon: The pronunciations of the English words that are one of Whisper's tokens, and of
            their negations. Near misses are made from them.
    """

    name: str
    whisper: Whisper
    spellings: Mapping[str, Sequence[str]]
    prompt: str
    lexicon: Pronunciations

    def to_parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the settings and the arrays to store."""
        whisper = self.whisper
        assert whisper.encoder, "its files were freed"
        files = {
            "whisper_encoder": whisper.encoder,
            "whisper_decoder": whisper.decoder,
            "whisper_tokens": "\n".join(whisper.tokens.texts).encode(),
            "whisper_lexicon": json.dumps(self.lexicon).encode(),
        }
        arrays = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
        settings = {"name": self.name, "spellings": self.spellings, "prompt": self.prompt}
        return settings, arrays | {"whisper_silence": whisper.silence}

    @classmethod
    def from_parts(cls, settings: dict[str, Any], arrays: dict[str, Any]) -> Self:
        """Removes its own arrays from `arrays`."""
        encoder, decoder, texts, lexicon = (
            arrays.pop(f"whisper_{name}").tobytes()
            for name in ("encoder", "decoder", "tokens", "lexicon")
        )
        tokens = Tokens(texts.decode().split("\n"))
        whisper = Whisper(encoder, decoder, tokens, arrays.pop("whisper_silence"))
        return cls(whisper=whisper, lexicon=json.loads(lexicon), **settings)


def find_spellings(
    pronunciations: Pronunciations, dictionary: Iterable[tuple[str, str]]
) -> dict[str, list[str]]:
    """Returns the letters of each word, and of the dictionary's words that sound the same.

    `dictionary` has words and their phones. A word that it lacks may also be written as two of
    its words.
    """
    by_phones, known = defaultdict(list), set()
    for word, phones in dictionary:
        by_phones[phones].append(word)
        known.add(word)

    def written(phones: Sequence[str]) -> list[str]:
        return by_phones.get(" ".join(phones), [])

    spellings = {}
    for word, variants in pronunciations.items():
        alike = [other for variant in variants for other in written(variant)]
        if word not in known:
            cuts = [(way[:n], way[n:]) for way in variants for n in range(1, len(way))]
            alike += [a + b for head, tail in cuts for a in written(head) for b in written(tail)]
        spellings[word] = sorted({letters_of(each) for each in [word, *alike]} - {""})
    return spellings


def find_lexicon(dictionary: str, tokens: Tokens) -> Pronunciations:
    """Returns the value for `Rescorer.lexicon`, from the text of the CMU dictionary."""
    words = {text[1:].lower() for text in tokens.texts if text.startswith(" ")}
    negations = look_up(dictionary, {f"{word}'t" for word in words})  # such as "don't"
    return {letters_of(w): ways for w, ways in negations.items()} | look_up(dictionary, words)


def write_prompt(grammar: Grammar, tokens: Tokens) -> str:
    """Returns a few sentences that show as many of the grammar's words as they can."""
    examples, shown, prompt = _random_sentences(grammar), set[str](), ""

    def novelty(sentence: Sequence[str]) -> float:
        """Long words count for more, because Whisper is less likely to know them."""
        return sum(map(len, set(sentence) - shown)) / (len(sentence) + 2)

    while examples and novelty(best := max(examples, key=novelty)):
        longer = f"{prompt} {' '.join(best).capitalize()}."
        if len(tokens.encode(longer)) > _MAX_PROMPT_TOKENS:
            break
        prompt = longer
        shown.update(best)
    return prompt


def _random_sentences(grammar: Grammar) -> list[tuple[str, ...]]:
    moves, chance, sentences = defaultdict(list), random.Random(0), []
    for source, word, target in grammar.arcs:
        moves[source].append((word, target))
    for _ in range(_EXAMPLES):
        node, words = 0, list[str]()
        while moves[node] and len(words) < _MAX_EXAMPLE_WORDS:
            word, node = chance.choice(moves[node])
            words.append(word)
            if node in grammar.finals:
                sentences.append(tuple(words))
    return sentences
