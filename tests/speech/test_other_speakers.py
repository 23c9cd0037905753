from dataclasses import replace

import pytest

from fusenode import Grammar, SpeechModel, SpeechRecognizer, train_speech
from fusenode.recognizers.media import read_sound
from fusenode.recognizers.speech.labels import read_labels
from testbed.needs import shared_data
from tests.speech import grid, synthetic
from tests.speech.grid import commands, recognise

pytestmark = pytest.mark.slow


def test_a_stranger_is_understood_and_the_trained_speaker_is_heard_once(tmp_path):
    replace(grid.model(), general=grid.built()).save(tmp_path)
    both, alone = SpeechRecognizer(tmp_path), SpeechRecognizer(grid.model())
    stranger = read_labels(shared_data("av-speech/grid-other-speakers"), "test")[0]
    samples, own = read_sound(stranger.path, 60).samples, grid.clips("dev", 3)[0].samples
    assert not commands(recognise(alone, samples))
    (heard,) = commands(recognise(both, samples, chunk=640))
    assert heard.split()[:2] == stranger.transcript.split()[:2]
    assert recognise(both, own, chunk=640)[-1].words == recognise(alone, own)[-1].words
    assert len(commands(recognise(both, own, chunk=640))) == 1
    grid.model().save(tmp_path)
    assert SpeechModel.load(tmp_path).general is None


@pytest.mark.parametrize("is_english", [True, False])
def test_only_english_words_get_the_general_model(is_english, caplog):
    grid.built()
    phrase = synthetic.PHRASES[0]
    text = phrase if is_english else " ".join(f"{word}ÿx" for word in phrase.split())
    clips = [
        replace(synthetic.clip(phrase, pace), transcript=text, pictures=None) for pace in (0.95, 1)
    ]
    model = train_speech(clips, Grammar.from_text(text), whisper=None)
    assert (model.general is not None) == is_english
    assert ("only the voices" in caplog.text) != is_english
