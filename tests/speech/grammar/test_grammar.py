import cProfile
import itertools
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fusenode import Grammar, InputError
from fusenode.speech.grammar.jsgf import spoken_words
from tests.speech.grid import GRAMMAR

# The same language as JSGF and as a regular expression.
languages = st.recursive(
    st.sampled_from([("a", "a"), ("b", "b"), ("<NULL>", ""), ("<VOID>", "x")]),
    lambda parts: st.builds(
        lambda forms, one, two: tuple(map(str.format, forms, one, two)),
        st.sampled_from(
            [("{} {}", "{}{}"), ("({}|{})",) * 2, ("[{}]", "({})?"), ("({})+",) * 2, ("({})*",) * 2]
        ),
        parts,
        parts,
    ),
    max_leaves=8,
)


@given(languages)
def test_a_grammar_accepts_what_the_regular_expression_does(language):
    jsgf, pattern = language
    sentences = ["".join(s) for n in range(1, 6) for s in itertools.product("ab", repeat=n)]
    expected = [sentence for sentence in sentences if re.fullmatch(pattern, sentence)]
    assume(expected)
    grammar = Grammar.from_jsgf(f"public <s> = {jsgf};")
    assert list(filter(grammar.accepts, sentences)) == expected
    assert all(arc.target for arc in grammar.arcs)


def test_the_automaton_is_minimal():
    assert len(Grammar.from_jsgf(GRAMMAR.read_text()).arcs) == 51


def test_comments_tags_weights_quotes_and_recursion():
    grammar = Grammar.from_jsgf(
        "\ufeff#JSGF V1.0 UTF-8 en;\r\n/** about */ grammar com.acme.robot;\r\n"
        'public <go> = /5/ Go <robot.ways> {move;} | /0/ jump | /0.5/ "Stand still"; // end\r\n'
        "<ways> = left [then <ways>];\r\npublic <stop> = stop;"
    )
    for sentence in ("go left then left", "stand still", "stop"):
        assert grammar.accepts(sentence.split())
    assert not grammar.accepts(["jump"])


@pytest.mark.parametrize("transcript", ["¡Avanza ma\u0301s!", "«Avanza, más»", "avanza、más。"])
def test_a_transcript_matches_the_grammar_however_it_is_punctuated_and_encoded(transcript):
    assert Grammar.from_text("avanza más").accepts(spoken_words(transcript))


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("<a> = go;", "no public rule"),
        ("public <a> = go\npublic <b> = stop;", "line 2: ';' is missing"),
        ("public <a> = (go;", r"'\)' is missing"),
        ("public <a> = go | ;", "empty"),
        ("public <a> = <b>;", "<b> but does not define"),
        ("public <a> = <a> go | go;", "refers to itself"),
        ("public <a> = go; <a> = stop;", "twice"),
        ("import <x.*>;", "imports"),
        ("public <a> = <VOID>;", "no sentence"),
        ('public <a> = "go;', "not paired"),
        ("go left\ngo right", "begins no rule"),
        ("public <a> = (a|b)* a" + " (a|b)" * 30 + ";", "limit"),
        ("public <a> = " + "(" * 99, "nested"),
    ],
)
def test_a_fault_is_named(text, fault):
    with pytest.raises(InputError, match=fault):
        Grammar.from_jsgf(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "count", "arcs"),
    [
        ("[w{}]", 98, 4851),
        ("w{}", 5000, 5000),
        ("[w{}]", 4000, None),
        ("w{}*", 4000, None),
        ("go", 16_000, None),
        ("w{} |", 100_000, None),
    ],
)
def test_a_huge_grammar_is_built_or_refused_in_few_steps(pattern, count, arcs):
    text = f"public <a> = {' '.join(map(pattern.format, range(count)))};"
    with cProfile.Profile() as profile:
        if arcs:
            assert len(Grammar.from_text(text).arcs) == arcs
        else:
            with pytest.raises(InputError, match="limit"):
                Grammar.from_text(text)
    assert sum(entry.callcount for entry in profile.getstats()) < 3_000_000
