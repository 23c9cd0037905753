import numpy as np
import pytest

from fusenode.activity.features.extractor import StampedSound, observe
from fusenode.activity.features.windows import Clip
from fusenode.activity.training import train_classifier
from tests.activity.scenes import backbones, room, stimuli


def actions(frames):
    return np.array([o.action for o in observe(backbones(), stimuli(frames, None))["video"][1:]])


def test_the_persons_direction_is_measured_and_the_room_is_not():
    for place, way in enumerate(("falling", "rising", "walking")):
        here, elsewhere = (actions(room(way, seed)).mean(axis=0) for seed in (0, 1))
        assert here[:3].argmax() == place
        assert here == pytest.approx(elsewhere, abs=0.5)


def test_a_person_who_stops_is_remembered():
    frames = room("falling", 0)
    described = actions(frames + frames[-1:] * 50)
    assert described[-1, :10] == pytest.approx(0)
    assert described[-1, 10:] == pytest.approx(described[23, 10:])


def test_a_knock_is_told_from_its_reverse_by_its_texture():
    def versions(seed):
        rng = np.random.default_rng(seed)
        period = rng.integers(2500, 4000)
        knocks = rng.normal(0, rng.uniform(0.05, 0.3), 48_000) * 0.998 ** (
            np.arange(48_000) % period
        )
        for label, sound in (("knock", knocks), ("swell", knocks[::-1])):
            yield Clip(label, str(seed), observe(backbones(), [StampedSound(0, sound, 16_000)]))

    training = train_classifier([each for seed in range(5) for each in versions(seed)])
    assert training.settings["audio"].shares["action"] > 0.5
    for each in versions(9):
        logit_sums = training.classifier.sum_clip_logits(each.observations)
        assert training.classifier.classify(logit_sums).label == each.label
