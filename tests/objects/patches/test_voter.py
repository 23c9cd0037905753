import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.objects.patches.backbone import STRIDE
from fusenode.objects.patches.perceptron import PerceptronTrainer, activations, softmax
from fusenode.objects.patches.voter import LENGTH, Patches, Role, Voter

IDENTITY = np.vstack([np.eye(8), np.zeros(8)]).astype(np.float32)
VOTER = Voter((IDENTITY,), np.array([3]), np.array([Role.FRAMED]), np.array([0]), False, 0.5)


class Sampler:
    """A backbone whose features are the picture's own channels."""

    def describe(self, pixels):
        return pixels[::STRIDE, ::STRIDE]


def votes_for(centres, size=(320, 240), extent=(80, 48)):
    """The outputs of a perfect perceptron, for each pixel."""
    places = np.indices(size, np.float32).T
    outputs = np.zeros((*size[::-1], 8), np.float32)
    outputs[..., 6] = 20
    for centre in centres:
        on = (np.abs(places - centre) < np.divide(extent, 2)).all(2)
        outputs[on, :2] = (centre - places[on]) / LENGTH
        outputs[on, 2:] = *np.log([*extent, np.prod(extent) ** 0.5]) - np.log(LENGTH), 0, 0, 20
    return outputs


def peaks_of(outputs):
    return list(VOTER.peaks(Patches(Sampler(), outputs), np.array([True])))


def test_a_peak_is_as_strong_as_its_object_is_visible():
    outputs = votes_for([(100, 100), (244, 164)])
    outputs[:, 244:, 6] = 40
    whole, half = peaks_of(outputs)
    assert (whole.label, half.label) == (3, 3)
    assert (whole.strength, half.strength) == pytest.approx((1, 0.5), abs=0.01)
    assert half.box == pytest.approx((204, 140, 80, 48), abs=0.1)


def test_an_object_on_the_seam_of_two_tiles_is_counted_once():
    (peak,) = peaks_of(votes_for([(644, 100)], size=(1000, 160)))
    assert (peak.strength, *peak.centre) == pytest.approx((1, 644, 100), abs=0.01)


@given(st.integers(1, 3000))
def test_the_tiles_give_each_patch_once(width):
    tiles = Patches(Sampler(), np.zeros((1, width, 1), np.float32)).described(grey=False)
    assert np.vstack([places for places, _ in tiles])[:, 0].tolist() == [*range(0, width, STRIDE)]


def test_arrays_that_do_not_fit_together_are_refused():
    assert Voter.from_arrays(VOTER.arrays(), np.array([3])).role_of(3) == Role.FRAMED
    for damage in (
        {"layer0": IDENTITY[:, 1:]},
        {"labels": np.array([2])},
        {"roles": np.array([7])},
    ):
        with pytest.raises(ValueError, match="fit together"):
            Voter.from_arrays(VOTER.arrays() | damage, np.array([3]))


def test_a_perceptron_learns_what_no_line_separates():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(256, 2)).astype(np.float32)
    classes, trainer = (inputs.prod(1) > 0).astype(int), PerceptronTrainer([2, 16, 2], random)
    for _ in range(200):
        values = activations(trainer.layers, inputs)
        trainer.step(values, softmax(values[-1]) - np.eye(2, dtype=np.float32)[classes], 0.02, 0)
    assert (values[-1].argmax(1) == classes).mean() > 0.97
