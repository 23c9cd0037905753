"""Both passes, with the real Whisper, on a synthetic voice."""

from functools import cache

import numpy as np
import pytest

from fusenode import Grammar, InputError, SpeechModel, SpeechRecognizer, build_speech
from fusenode.recognizers.speech import whisper_export
from fusenode.speech.whisper.rescorer import Rescorer
from testbed.needs import REPOSITORY, missing, program, shared_data
from testbed.voice_commands import RATE_HZ, espeak, in_hiss, load, mixed, narrow_band

pytestmark = pytest.mark.slow

ROBOT = "public <move> = stop | robot (come here | turn (left | right) | go to bay (3 | 12 | 13));"
TEN_WORDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")


@cache
def model(text=ROBOT, **options):
    program("espeak-ng")
    built = build_speech(Grammar.from_text(text), **options)
    return built if built.rescorer else missing("needs Whisper from Hugging Face")


def hypotheses(recognizer, samples, chunk=1600):
    chunks = np.split(samples, range(chunk, len(samples), chunk))
    return [h for each in chunks for h in recognizer.hear(each, RATE_HZ)] + recognizer.finish()


def commands(built, samples, **options):
    heard = hypotheses(SpeechRecognizer(built, **options), samples)
    return [each for each in heard if each.is_command]


def texts(built, samples):
    return [each.text for each in commands(built, samples)]


def test_a_saved_model_hears_narrow_band_sound_and_times_it_after_a_long_quiet(tmp_path):
    model().save(tmp_path)
    said = narrow_band(in_hiss(espeak("robot go to bay twelve"), before_s=20))
    (command,) = commands(SpeechModel.load(tmp_path), said)
    assert (command.text, command.intent) == ("robot go to bay twelve", "move")
    assert command.start_ns / 1e9 == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize(
    "text",
    [
        "don't let the robot go to bay three",
        "robot, don't turn left",
        "robot go to bay twenty one",
        "robot go to bay",
        "robot go to bay thirty",
        "Robert, come here",
        "a robot come here",
        "shop",
        "stuff",
        "don't stop",
    ],
)
def test_a_near_miss_is_no_command_and_is_not_learned(text):
    recognizer = SpeechRecognizer(model(), learn=True)
    heard = hypotheses(recognizer, in_hiss(espeak(text)))
    assert not any(each.is_command for each in heard)
    assert not heard or heard[-1].final
    assert recognizer.model.learned.commands == 0


@pytest.mark.parametrize("voice", ["en", "en-gb-x-rp"])
def test_a_british_voice_is_told_from_its_near_misses(voice):
    said = ("stuff", "stop", "Robert, come here", "robot come here")
    heard = texts(model(), np.concatenate([in_hiss(espeak(text, voice), 1, 1) for text in said]))
    assert heard == ["stop", "robot come here"]


def test_a_model_that_lacks_its_lexicon_gets_one_line_and_can_be_built_again(tmp_path, monkeypatch):
    settings, arrays = model().rescorer.to_parts()
    del arrays["whisper_lexicon"]
    with monkeypatch.context() as patch:
        patch.setattr(Rescorer, "to_parts", lambda _: (settings, arrays))
        model().save(tmp_path)
    with pytest.raises(InputError, match=r"^the model .* train it again$"):
        SpeechModel.load(tmp_path)
    model().save(tmp_path)
    assert SpeechModel.load(tmp_path).rescorer.lexicon


def test_clear_commands_are_learned_from():
    recognizer = SpeechRecognizer(
        model((REPOSITORY / "examples/grid.jsgf").read_text()), learn=True
    )
    for name in ("bbal8p", "bbir9a", "bwbt9a"):
        hypotheses(recognizer, load(shared_data(f"av-speech/grid-s1/clips/{name}.mp4")))
    assert recognizer.model.learned.commands >= 2


def test_a_quieter_talker_does_not_block_a_command():
    talk = espeak("the weather has been fine all week and we hope that it will last", "en-gb+f2")
    said = mixed(in_hiss(espeak("robot turn left"), 1.5, 1), talk, 15)
    assert texts(model(), said) == ["robot turn left"]


@pytest.mark.parametrize(
    "passage",
    [
        "8238-274553",  # "Ned Knowles" between two pauses, with the second word 8 dB fainter
        "8324-286681",  # "left" at the end of a sentence, after a pause
        "3699-175950",  # "step" on its own
    ],
)
def test_a_word_of_a_reader_is_no_command(passage):
    said = in_hiss(load(shared_data(f"voice-commands/talk/{passage}-0000.opus")))
    assert texts(model("\n".join(TEN_WORDS)), said[: 7 * RATE_HZ]) == []


def test_the_size_of_the_chunks_does_not_matter():
    said = np.concatenate([in_hiss(espeak(text)) for text in ("stop", "robot come here")])
    whole, pieces = (hypotheses(SpeechRecognizer(model()), said, size) for size in (10**6, 333))
    assert whole == pieces
    assert [each.text for each in whole if each.is_command] == ["stop", "robot come here"]


def test_only_phrases_that_are_always_heard_need_no_wake_word():
    woken = model("lights on\nlights off\nstop", wake="hey robot", always=("stop",))
    (command,) = commands(woken, in_hiss(espeak("hey robot, lights on")))
    assert (command.text, command.intent) == ("hey robot lights on", "command")
    assert texts(woken, in_hiss(espeak("lights on"))) == []
    talk = "I would like you to stop before you get any closer to the table over there"
    assert texts(woken, in_hiss(espeak(talk))) == ["stop"]


def test_a_phrase_that_is_always_heard_does_not_cut_a_longer_command_short():
    longer = "stop the music in the kitchen and the living room"
    built = model(longer, always=("stop",))
    assert texts(built, in_hiss(espeak(longer))) == [longer]
    assert texts(built, in_hiss(espeak("stop the robot before it hits the wall"))) == ["stop"]


def test_without_a_network_the_model_is_built_with_a_warning(monkeypatch, caplog):
    def offline(name):
        raise InputError(f"cannot get {name}")

    monkeypatch.setattr(whisper_export, "export_whisper", offline)
    assert build_speech(Grammar.from_text("stop")).rescorer is None
    assert "building without Whisper" in caplog.text
    with pytest.raises(InputError, match="cannot get"):
        build_speech(Grammar.from_text("stop"), always=["stop"])
