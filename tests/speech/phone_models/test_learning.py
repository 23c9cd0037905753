import logging

import numpy as np
import pytest
import soxr

from fusenode import Grammar, SpeechModel, SpeechRecognizer, build_speech
from fusenode.recognizers.media import read_sound
from fusenode.speech.hmm.topology import SILENCE
from fusenode.speech.phone_models.learned_statistics import erase_learned, revision_on_disk
from fusewire import Audio, topics
from testbed.needs import shared_data
from testbed.recognizers import worker_for
from tests.speech import grid
from tests.speech.grid import RATE_HZ, commands, film, in_babble, recognise, word_errors

pytestmark = pytest.mark.slow


def loud(clip):
    return in_babble(clip, 0)


def test_listening_helps_in_quiet_and_the_lips_help_in_noise():
    assert word_errors(grid.taught()) < word_errors(grid.built())
    assert word_errors(grid.taught(), sound=loud) < word_errors(grid.taught(), "audio", loud)


def test_another_voice_is_understood_no_worse():
    def higher(clip):
        return soxr.resample(clip.samples, 1.25 * RATE_HZ, RATE_HZ)

    assert word_errors(grid.taught(), sound=higher) <= word_errors(grid.built(), sound=higher)


@pytest.mark.parametrize("name", ["coffee-shop", "city", "train", "boat"])
def test_listening_does_not_make_noise_sound_more_like_speech(name):
    samples = read_sound(shared_data(f"av-speech/noise/{name}.flac"), 60).samples[: 10 * RATE_HZ]

    def evidence_for_a_pause(model):
        front_end, score = model.front_end(), model.scorer()
        blocks = (front_end.push(samples[at : at + 1280]) for at in range(0, len(samples), 1280))
        return sum(score(each)[-1][:, SILENCE].sum() for each in blocks if len(each.features))

    assert evidence_for_a_pause(grid.taught()) >= evidence_for_a_pause(grid.built())


def test_nothing_is_learned_in_noise_or_unasked():
    clip = grid.clips("dev", 3)[2]
    for learn, samples in ((True, in_babble(clip, 10)), (False, clip.samples)):
        recognizer = SpeechRecognizer(grid.built(), learn=learn)
        assert commands(recognise(recognizer, samples, film(clip)))
        assert recognizer.model.learned.commands == 0


@pytest.mark.parametrize(("word_count", "learned"), [(1, 0), (3, 1)])
def test_a_command_so_short_that_other_speech_passes_for_it_teaches_nothing(word_count, learned):
    clip = grid.clips("dev", 3)[2]
    words = recognise(SpeechRecognizer(grid.built()), clip.samples)[-1].words[-word_count:]
    text, quiet = " ".join(word.word for word in words), grid.room_tone(clip, 0.5)
    samples = np.concatenate([quiet, clip.samples[words[0].start_ns // 62_500 :], quiet])
    recognizer = SpeechRecognizer(build_speech(Grammar.from_text(text), whisper=None), learn=True)
    assert commands(recognise(recognizer, samples)) == [text]
    assert recognizer.model.learned.commands == learned


def test_lips_that_say_something_else_earn_no_weight():
    recognizer, said = SpeechRecognizer(grid.built(), learn=True), grid.clips("dev", 3)
    for clip, other in zip(said, said[5:] + said[:5], strict=True):
        recognise(recognizer, clip.samples, film(other))
    assert recognizer.model.learned.filmed_commands > 10
    assert recognizer.model.lips.trust < 0.05 < 0.4 < grid.taught().lips.trust


def test_a_still_face_teaches_no_lips():
    recognizer, clip = SpeechRecognizer(grid.built(), learn=True), grid.clips("dev", 3)[2]
    recognise(recognizer, clip.samples, [(ns, film(clip)[0][1]) for ns, _ in film(clip)])
    assert (recognizer.model.learned.commands, recognizer.model.learned.lips) == (1, None)


def test_the_lips_carry_over_to_words_that_were_never_said():
    """Each word stands for a GRID word that looks the same."""
    colours = {"blue": "plew", "green": "keen", "red": "wren", "white": "wide"}
    rules = grid.GRAMMAR.read_text().replace(" | ".join(colours), " | ".join(colours.values()))
    model = build_speech(Grammar.from_text(rules), whisper=None).with_learned(grid.taught().learned)
    reader, right = SpeechRecognizer(model, "video", strictness=0), 0
    for clip in grid.clips("dev", 3):
        read = " ".join(commands(recognise(reader, clip.samples, film(clip)))).split()
        right += colours[clip.transcript.split()[1]] in read
    assert right >= 9  # of 17; chance gives 4


def test_what_is_saved_is_sums_and_loads_as_it_was(tmp_path):
    model, clip = grid.taught().with_learned(grid.taught().learned), grid.clips("dev", 3)[2]
    model.save(tmp_path)
    with np.load(next((tmp_path / "learned").glob("*.npz"))) as arrays:
        assert {name.split("_")[0] for name in arrays} == {
            "gaussians",
            "shares",
            "scatter",
            "contexts",
        }
    before, after = (
        recognise(SpeechRecognizer(each), loud(clip), film(clip)) for each in (model, tmp_path)
    )
    assert before == after


def test_damage_to_what_was_learned_leaves_the_model_working(tmp_path, caplog):
    grid.taught().save(tmp_path)
    next((tmp_path / "learned").glob("*.npz")).write_bytes(b"")
    assert SpeechModel.load(tmp_path).learned.commands == 0
    assert "fusenode speech reset" in caplog.text


@pytest.fixture
def folder(tmp_path):
    grid.built().save(tmp_path)
    return tmp_path


def say(worker, first, count, sound=lambda clip: clip.samples):
    said = []
    for number in range(first, first + count):
        samples = np.resize(sound(grid.clips("dev", 3)[number]), 48_000)
        for start in range(0, len(samples), 1600):
            stamp_ns = (number * 48_000 + start) * 62_500
            block = Audio(
                topics.MIC, samples[start : start + 1600, None], stamp_ns, rate_hz=RATE_HZ
            )
            said += [each.data for each in worker.update(block, stamp_ns)]
    return said


@pytest.mark.parametrize(
    ("options", "saved"), [({"live": True}, 3), ({}, 0), ({"live": True, "learn": False}, 0)]
)
def test_only_a_live_worker_saves(folder, options, saved):
    say(worker := worker_for(folder, **options), 0, 3)
    worker.finish()
    assert SpeechModel.load(folder).learned.commands == saved


def test_a_running_worker_follows_a_reset_even_in_noise_and_does_not_undo_it(folder):
    grid.taught().save(folder)
    worker = worker_for(folder, live=True)
    erase_learned(folder)
    say(worker, 0, 1, loud)
    assert worker.status()["learned_commands"] == 0
    say(worker, 1, 2)
    worker.finish()
    assert SpeechModel.load(folder).learned.commands == 2


def test_a_folder_that_cannot_be_written_gives_one_warning(folder, caplog):
    (folder / "learned").write_text("in the way")
    say(worker := worker_for(folder, live=True), 0, 3)
    worker.finish()
    assert [each.levelno for each in caplog.records] == [logging.WARNING]
    assert (worker.status()["learned_commands"], revision_on_disk(folder)) == (3, None)
