import json
from dataclasses import replace

import numpy as np
import pytest

from fusenode import Grammar, InputError, SpeechModel, SpeechRecognizer, train_speech
from tests.speech import grid

pytestmark = pytest.mark.slow


def test_an_audio_model_gets_lips_from_a_few_clips_and_bad_ones_are_named(caplog):
    deaf_blind, few = replace(grid.model(), lips=None), grid.clips("train", 4)[::2]
    bad = {
        "silent": replace(few[0], samples=np.zeros(48_000)),
        "too short": replace(few[0], samples=few[0].samples[16_000:18_000]),
        "not sound like": replace(few[0], transcript=few[-1].transcript),
        "'banana'": replace(few[0], transcript="banana"),
        "word times": replace(few[0], word_times_s=[(n / 4, n / 4 + 0.2) for n in range(7)]),
        "empty": replace(few[0], transcript=" "),
        "no face": replace(few[0], pictures=lambda: [(0, np.zeros((99, 99), np.uint8))]),
    }
    named = [replace(clip, name=f"bad{number}") for number, clip in enumerate(bad.values())]
    model = train_speech(few + named, audio_model=deaf_blind, other_speakers=False)
    for clip, fault in zip(named, bad, strict=True):
        assert any(clip.name in line and fault in line for line in caplog.messages)
    assert model.audio is deaf_blind.audio

    def correct_words(each):
        recognizer, count = SpeechRecognizer(each), 0
        for clip in grid.clips("dev", 3):
            heard = grid.recognise(recognizer, grid.in_babble(clip, 0), grid.film(clip))
            count += len(set(" ".join(grid.commands(heard)).split()) & set(clip.transcript.split()))
        return count

    assert correct_words(model) > correct_words(deaf_blind)


def test_a_grammar_word_that_nobody_says_is_named():
    with pytest.raises(InputError, match="no training clip says: halt"):
        train_speech(grid.clips("dev", 3), Grammar.from_jsgf("public <a> = bin | halt;"))


def test_clips_without_sound_are_refused():
    with pytest.raises(InputError, match="silent"):
        train_speech([replace(grid.clips("dev", 3)[0], samples=np.zeros(16_000))])


def test_an_edited_manifest_cannot_reach_past_the_states(tmp_path):
    grid.model().save(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["settings"]["lexicon"]["bin"] = [10**6]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged"):
        SpeechModel.load(tmp_path)
