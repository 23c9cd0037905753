import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode import Grammar, InputError
from fusenode.speech.grammar.numbers import spell

ROBOT = Grammar.from_text("""
public <move> = [please] go <way> [(fast | slowly) { pace }] [then <way>];
public <dock> = bay 1..20 {bay} | (shelf 1..3) {place} | bay all {bay};
public <code> = code (0..9)+ {digits} | agent 007 {name} | speed 1.5 {speed};
public <turn> = turn -180 .. 180 for 1..9 | go left;
<way> = (left | right) {way};
""")


@pytest.mark.parametrize(
    ("sentence", "intent", "slots"),
    [
        ("go left", "move", {"way": "left"}),
        ("please go right slowly then left", "move", {"way": "right left", "pace": "slowly"}),
        ("bay twelve", "dock", {"bay": 12}),
        ("bay all", "dock", {"bay": "all"}),
        ("shelf two", "dock", {"place": "shelf two"}),
        ("code four two", "code", {"digits": "four two"}),
        ("agent zero zero seven", "code", {"name": "zero zero seven"}),
        ("speed one point five", "code", {"speed": 1.5}),
        ("turn minus a hundred and five for two", "turn", {"number": -105, "number_2": 2}),
    ],
)
def test_a_sentence_has_its_rule_as_intent_and_its_tags_as_slots(sentence, intent, slots):
    assert ROBOT.meaning(sentence.split()) == (intent, slots)


@pytest.mark.parametrize("sentence", ["", "bay", "bay twenty one", "bay zero", "go left now"])
def test_other_words_have_no_meaning(sentence):
    assert ROBOT.meaning(sentence.split()) is None


@given(st.lists(st.integers(-1200, 1200) | st.integers(0, 999_999), min_size=3, max_size=3))
def test_a_range_holds_exactly_its_numbers(numbers):
    low, high = sorted(numbers[:2])
    grammar = Grammar.from_text(f"{low}..{high}")
    for number in (numbers[2], low - 1, low, (low + high) // 2, high, min(high + 1, 999_999)):
        expected = ("command", {"number": number}) if low <= number <= high else None
        assert grammar.meaning(spell(str(number))) == expected
        assert grammar.accepts(spell(str(number))) == bool(expected)


def test_numbers_are_spelled_as_they_are_said():
    assert " ".join(spell("40215")) == "forty thousand two hundred fifteen"
    assert Grammar.from_text("1. Bay 21.").accepts(["bay", "twenty", "one"])


def test_numerals_that_a_model_knows_as_words_stay():
    grammar = Grammar.from_text("bucht 1..2\ntor 2").keeping_numerals({"bucht", "tor", "1", "2"})
    assert grammar.vocabulary == ["1", "2", "bucht", "tor"]
    assert grammar.meaning(["bucht", "2"]).slots == {"number": 2}


@pytest.mark.parametrize("written", ["20..1", "0..1000000", "0.5..2.5", "1..2..3"])
def test_a_faulty_range_is_named(written):
    with pytest.raises(InputError, match="low to high"):
        Grammar.from_text(f"bay {written}")


def test_a_misplaced_tag_is_reported(caplog):
    assert Grammar.from_text("public <a> = {way} left;").meaning(["left"]) == ("a", {})
    assert "{way}" in caplog.text
