import numpy as np
import pytest

from fusenode import Grammar, build_speech
from fusenode.recognizers.media import Sound
from fusenode.recognizers.speech.evaluation import Noise, evaluate_speech, word_errors
from fusenode.recognizers.speech.labels import EvaluationLabel, read_labels
from fusenode.recognizers.speech.report import wer_table
from testbed.needs import shared_data
from tests.speech import grid

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("said", "heard", "errors"),
    [("abc", "abc", 0), ("abc", "", 3), ("", "a", 1), ("abcd", "bxde", 3)],
)
def test_word_errors_are_the_edit_distance(said, heard, errors):
    assert word_errors(said, heard) == errors


@pytest.mark.parametrize("snr_db", [-6, 12])
def test_noise_is_mixed_at_the_ratio_asked_for(snr_db):
    tone = np.sin(np.arange(80_000), dtype=np.float32)
    mix = Noise(shared_data("av-speech/noise/train.flac")).added_to(Sound(tone, 8000), snr_db, "a")
    ratio = np.mean(tone**2) / np.mean((mix - tone) ** 2)
    assert 10 * np.log10(ratio) == pytest.approx(snr_db, abs=0.01)


def test_intents_slots_and_false_commands_are_scored():
    grid.built()
    path, said = read_labels(shared_data("av-speech/grid-s1"), "dev")[0][1:]
    verb, *rest = said.split()
    model = build_speech(
        Grammar.from_text(f"public <go> = {verb} {{verb}} {' '.join(rest)};"), whisper=None
    )
    labels = [
        (said, None, {}),
        (None, "Go", {"verb": verb.upper()}),
        (None, "go", {"verb": "jump"}),
        (None, "halt", {}),
        (None, "", {}),
    ]
    results = evaluate_speech(model, [EvaluationLabel("a", path, *label) for label in labels])
    cells = [cell.strip() for cell in wer_table(results).splitlines()[2].split("|")[1:-1]]
    assert cells[:-1] == ["clean", "0.0%", "0", "75.0%", "50.0%", "1 of 1"]
    assert float(cells[-1].split()[0]) == pytest.approx(3600 / 3, rel=0.01)
