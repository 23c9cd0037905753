"""Every speech method from end to end, without a data set."""

from functools import cache

import numpy as np
import pytest

from fusenode import SpeechModel, SpeechRecognizer
from tests.speech.grid import commands, recognise
from tests.speech.synthetic import PHRASES, RATE_HZ, phone_model, say, word_model


@pytest.fixture(params=[word_model, phone_model])
def model(request):
    return request.param()


@cache
def adapted_model():
    recognizer = SpeechRecognizer(phone_model(), learn=True)
    for pace in np.linspace(0.94, 1.06, 4):
        for phrase in PHRASES:
            recognise(recognizer, *say(phrase, pace))
    return recognizer.model


def test_each_phrase_is_recognised(model):
    recognizer = SpeechRecognizer(model)
    for phrase in PHRASES:
        assert commands(recognise(recognizer, *say(phrase))) == [phrase]


def test_partial_hypotheses_lead_to_one_final_whatever_the_chunk_size(model):
    samples, pictures = say(PHRASES[0])
    *partials, final = whole = recognise(SpeechRecognizer(model), samples, pictures)
    assert partials
    assert [each.revision for each in whole if each.id == final.id][-1] == final.revision > 0
    assert recognise(SpeechRecognizer(model), samples, pictures, chunk=333) == whole


def test_silence_noise_and_reversed_speech_are_no_command(model):
    noise = np.random.default_rng(0).normal(0, 0.05, 2 * RATE_HZ)
    for samples in (np.zeros(RATE_HZ), noise, say(PHRASES[3])[0][::-1]):
        assert not commands(recognise(SpeechRecognizer(model), samples))


def test_lost_sound_withdraws_the_utterance(model):
    recognizer, (samples, _) = SpeechRecognizer(model), say(PHRASES[0])
    cut = recognise(recognizer, samples)[-1].words[-1].end_ns * RATE_HZ // 10**9
    partial = recognizer.hear(samples[:cut], RATE_HZ)[-1]
    withdrawal = recognizer.hear(samples[:10], RATE_HZ, gap=True)[-1]
    assert partial.text
    assert (withdrawal.id, withdrawal.final, withdrawal.text) == (partial.id, True, "")


def test_a_saved_model_gives_the_same_results(model, tmp_path):
    model.save(tmp_path)
    saved, loaded = (recognise(SpeechRecognizer(m), *say(PHRASES[1])) for m in (model, tmp_path))
    assert loaded == saved


def test_the_lips_get_more_weight_in_noise():
    recognizer = SpeechRecognizer(word_model())
    quiet, noisy = (recognise(recognizer, *say(PHRASES[3], noise=n))[-1] for n in (0.0003, 0.02))
    assert quiet.text == noisy.text == PHRASES[3]
    assert noisy.audio_weight < quiet.audio_weight < 1


def test_listening_adapts_a_phone_model_to_the_voice_and_the_lips():
    model = adapted_model()
    frames = model.front_end().push(say(PHRASES[0])[0], last=True)
    general, adapted = (m.log_likelihoods(frames.features).max(axis=1) for m in model.mixtures)
    assert adapted.mean() > general.mean() + 1
    assert model.lips.trust > 0


def test_nothing_is_learned_in_noise():
    recognizer = SpeechRecognizer(phone_model(), learn=True)
    assert commands(recognise(recognizer, *say(PHRASES[3], noise=0.01)))
    assert recognizer.model.learned.commands == 0


@pytest.mark.slow
def test_two_recognisers_add_up_what_they_learn_in_one_folder(tmp_path):
    (base := phone_model()).save(tmp_path)
    counts = []
    for pace in (0.98, 1.02):
        recognizer = SpeechRecognizer(base, learn=True)
        for phrase in PHRASES:
            recognise(recognizer, say(phrase, pace)[0])
        recognizer.model.learned.add_to(tmp_path, base.phones, base.learned)
        counts.append(recognizer.model.learned.commands)
    assert min(counts) > 0
    assert SpeechModel.load(tmp_path).learned.commands == sum(counts)
