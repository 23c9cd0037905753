import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soxr
from scipy.signal import lfilter

from fusenode import Grammar, InputError, SpeechModel, SpeechRecognizer, build_speech
from fusenode.recognizers.media import read_sound
from fusenode.recognizers.speech import training
from fusenode.speech.grammar.numbers import value_of
from fusenode.speech.grammar.pronouncing import look_up, parse_user_dictionary
from testbed.needs import shared_data
from tests.speech import grid
from tests.speech.grid import RATE_HZ, commands, in_babble, recognise, room_tone, word_errors

pytestmark = pytest.mark.slow


@pytest.fixture
def recognizer():
    return SpeechRecognizer(grid.built())


@pytest.fixture
def clip():
    return grid.clips("dev", 3)[2]


def test_a_stranger_is_understood_from_the_first_utterance_even_in_noise():
    assert word_errors(grid.built()) < 14
    assert word_errors(grid.built(), sound=lambda clip: in_babble(clip, 10)) < 22


def test_another_gain_and_microphone_in_mid_stream_change_little(recognizer, clip):
    sound = np.concatenate([clip.samples, room_tone(clip, 3)])
    dull = lfilter([0.03], [1, -0.7], sound)
    first, second = commands(recognise(recognizer, np.concatenate([sound, dull])))
    assert sum(map(str.__eq__, first.split(), second.split())) >= 5


def test_chunk_sizes_change_nothing(recognizer, clip):
    whole = recognise(recognizer, clip.samples)
    assert commands(whole)
    assert recognise(SpeechRecognizer(grid.built()), clip.samples, chunk=77) == whole


def test_silence_noise_other_speech_and_half_a_command_give_none(recognizer, clip):
    digits = sorted(shared_data("av-speech/fsdd/clips").glob("*_jackson_7.flac"))
    talk = soxr.resample(np.concatenate([read_sound(p, 60).samples for p in digits]), 8000, RATE_HZ)
    babble = read_sound(shared_data("av-speech/noise/coffee-shop.flac"), 60).samples
    half = clip.samples[: recognise(recognizer, clip.samples)[-1].words[3].end_ns // 62_500]
    broken_off = np.concatenate([half, room_tone(clip, 1.5)])
    for samples in (np.zeros(RATE_HZ), np.ones(9), babble, talk, clip.samples[::-1], broken_off):
        assert not commands(recognise(recognizer, samples))


@pytest.mark.parametrize(
    "text",
    [
        "go left\nstop",
        '\ufeff# robot\r\n\r\nGo  left!\r\n"Stop",,\r\nstop # twice',
        "- go left\n * stop\n• stop",
        "1. go left\n2.\tstop",
    ],
)
def test_a_list_of_phrases_is_a_grammar(text):
    assert Grammar.from_text(text).arcs == Grammar.from_text("public <s> = go left | stop;").arcs


@pytest.mark.parametrize(
    ("line", "remedy"),
    [("on, off", "one command to a line"), ("on\toff", "one command"), ("[please] go", "JSGF")],
)
def test_a_line_that_is_not_one_phrase_is_named(line, remedy):
    with pytest.raises(InputError, match=f"line 2: .*{remedy}"):
        Grammar.from_text(f"stop\n{line}")


def test_a_missing_word_is_guessed_with_a_warning(caplog):
    grid.built()
    guessed = build_speech(
        Grammar.from_text("blorping ptz fork-arm 7"), whisper=None
    ).pronunciations
    assert ["B", "L", "AO", "R", "P", "IH", "NG"] in guessed["blorping"]
    assert guessed["ptz"] == [["P", "IY", "T", "IY", "Z", "IY"]]
    assert " ".join(guessed["fork-arm"][0]) == "F AO R K AA R M"
    assert [record.args[0] for record in caplog.records] == ["blorping", "fork-arm", "ptz"]


def test_a_command_has_its_intent_and_slots_after_saving(tmp_path, recognizer, clip):
    verb, *rest = commands(recognise(recognizer, clip.samples))[0].split()
    rest[3] = "0..9 {digit}"
    jsgf = f"public <other> = hello; public <order> = {verb} {{verb}} {' '.join(rest)};"
    build_speech(Grammar.from_text(jsgf), whisper=None).save(tmp_path / "model")
    *partials, final = recognise(SpeechRecognizer(tmp_path / "model"), clip.samples)
    digit = value_of([clip.transcript.split()[4]])
    assert (final.intent, final.to_dict()["slots"]) == ("order", {"verb": verb, "digit": digit})
    assert {partial.intent for partial in partials} == {None}


def test_a_missing_word_is_named_and_can_be_added(tmp_path, recognizer, clip):
    said = commands(recognise(recognizer, clip.samples))[0].split()
    grammar = Grammar.from_text(" ".join(["zzyx2", *said[1:]]))
    with pytest.raises(InputError, match=r"lacks: zzyx2.*--dictionary"):
        build_speech(grammar, whisper=None)
    (tmp_path / "own").write_text("ZZYX2\t" + " ".join(grid.built().pronunciations[said[0]][0]))
    model = build_speech(grammar, dictionary=tmp_path / "own", whisper=None)
    assert commands(recognise(SpeechRecognizer(model), clip.samples))[0].startswith("zzyx")


def test_pronunciations_are_read_as_people_write_them():
    text = ";;; mine\nGo,g ow1\n\ngo(2): G UW  # north\n"
    assert parse_user_dictionary(text, "own", ["G", "OW", "UW"]) == {
        "go": [["G", "OW"], ["G", "UW"]]
    }
    with pytest.raises(InputError, match="line 2: 'OH' is not a phone"):
        parse_user_dictionary("\ngo G OH", "own", ["G", "OW"])


def test_an_r_may_be_silent_unless_a_vowel_follows():
    found = look_up("far F AA R\nvery V EH R IY\nother X", {"far", "very"})
    assert found == {"far": [["F", "AA", "R"], ["F", "AA"]], "very": [["V", "EH", "R", "IY"]]}


def test_a_missing_or_damaged_acoustic_model_gets_its_remedy(tmp_path, monkeypatch):
    grammar, copy = grid.built().grammar, tmp_path / "en-us"
    source = Path(find_spec("pocketsphinx").origin).parent / "model" / "en-us"
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("*.bin"))
    monkeypatch.setattr(training, "find_spec", lambda _: None)
    monkeypatch.setattr(training, "_DEBIAN", tmp_path / "absent")
    with pytest.raises(InputError, match="apt install pocketsphinx-en-us"):
        build_speech(grammar, whisper=None)
    assert "Alpha Cephei" in build_speech(grammar, sphinx=tmp_path, whisper=None).notice
    (copy / "en-us" / "means").write_bytes((copy / "en-us" / "means").read_bytes()[:999])
    with pytest.raises(InputError, match="damaged"):
        build_speech(grammar, sphinx=copy, whisper=None)


def test_a_saved_model_carries_its_licence_and_gives_the_same_results(recognizer, clip, tmp_path):
    grid.built().save(tmp_path)
    loaded = SpeechRecognizer(SpeechModel.load(tmp_path))
    assert recognise(loaded, clip.samples) == recognise(recognizer, clip.samples)
    assert (tmp_path / "NOTICE.txt").read_text().count("Redistribution and use") >= 2


def test_too_many_long_pronunciations_are_refused(tmp_path):
    grid.built()
    ways = (f"go {vowel}{' B' * 39}" for vowel in ("AA", "AE", "AH", "AO"))
    (dictionary := tmp_path / "own.dict").write_text("\n".join(ways))
    with pytest.raises(InputError, match="over 300,000 phones"):
        build_speech(Grammar.from_text("go " * 2000), dictionary=dictionary, whisper=None)
