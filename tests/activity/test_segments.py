from types import SimpleNamespace

import numpy as np
import pytest

from fusenode.activity.classifier import Classification
from fusenode.activity.features.windows import OK, VIDEO, Observation
from fusenode.activity.segments import Segmenter


class Doubter:
    """A classifier that always leans to "a". An embedding is its doubt; the threshold is 1."""

    labels = ("a", "b")

    def __init__(self):
        head = SimpleNamespace(trusted=[OK], logits=lambda windows: windows[0].embedding)
        self.heads = {VIDEO: head}

    def classify(self, logit_sums):
        doubt = float(logit_sums.logits[VIDEO][0] / logit_sums.windows[VIDEO])
        distribution = SimpleNamespace(bald=doubt, entropy=doubt)
        return Classification(
            "a" if doubt <= 1 else None, np.array([0.9, 0.1]), distribution, 1.0, {VIDEO: 1}
        )


def segments(doubts):
    """Ten doubts make a second."""
    segmenter = Segmenter(Doubter(), 0)
    segmenter.add(VIDEO, (Observation(n * 10**8, OK, x, x) for n, x in enumerate(np.c_[doubts], 1)))
    hypotheses = [*segmenter.advance(len(doubts) * 10**8), segmenter.finish()]
    return [each for each in hypotheses if each.final]


@pytest.mark.parametrize(
    ("doubts", "labels"),
    [
        ([0.7, 1.07, 0.7, 1.07], ["a"]),
        ([1.07, 0.7], ["a"]),
        ([1.4, 1.03, 1.4, 1.03], [None]),
        ([0.7, 1.3, 0.7], ["a", None, "a"]),
    ],
)
def test_only_a_clear_change_of_doubt_cuts(doubts, labels):
    assert [each.label for each in segments(np.repeat(doubts, 60))] == labels


def test_the_partial_windows_at_the_start_do_not_count_again():
    (segment,) = segments(np.repeat([1.2, 0.4], 10))
    assert segment.uncertainty == pytest.approx(0.8)
