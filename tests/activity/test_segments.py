from types import SimpleNamespace

import numpy as np
import pytest

from fusenode.activity.classifier import Classification
from fusenode.activity.features.windows import OK, VIDEO, Observation
from fusenode.activity.parameters import SEGMENTS
from fusenode.activity.segments import Segmenter


class Doubter:
    """A classifier that always leans to "a". An embedding is its doubt; the threshold is 1."""

    labels, held_windows = ("a", "b"), SEGMENTS.held_windows

    def __init__(self):
        head = SimpleNamespace(trusted=[OK], logits=lambda windows: windows[0].embedding)
        self.heads = {VIDEO: head}

    def classify(self, logit_sums):
        doubt = float(logit_sums.logits[VIDEO][0] / logit_sums.windows[VIDEO])
        distribution = SimpleNamespace(entropy=doubt)
        return Classification(
            "a" if doubt <= 1 else None, np.array([0.9, 0.1]), distribution, doubt, 1.0, {VIDEO: 1}
        )


def revisions(doubts):
    """Ten doubts make a second."""
    segmenter = Segmenter(Doubter(), 0)
    segmenter.add(
        VIDEO, (Observation(n * 10**8, OK, x, x, x) for n, x in enumerate(np.c_[doubts], 1))
    )
    return [*segmenter.advance(len(doubts) * 10**8), segmenter.finish()]


def segments(doubts):
    return [each for each in revisions(doubts) if each.final]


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


def test_the_next_activity_does_not_flip_the_label_before_the_cut():
    hypotheses = revisions(np.repeat([0.95, 2], 60))
    assert [each.label for each in hypotheses if each.final] == ["a", None]
    assert len({(each.id, each.label) for each in hypotheses}) == 2
    assert all(each.uncertainty <= each.threshold for each in hypotheses if each.label)


def test_a_held_label_gives_way_to_lasting_doubt_and_never_reaches_a_final():
    *_, last_revision, final = revisions(np.repeat([0.95, 1.08], [30, 200]))
    assert (last_revision.id, last_revision.label) == (0, None)
    *_, last_revision, final = revisions(np.repeat([0.95, 2], [30, 12]))
    assert (last_revision.label, final.label) == ("a", None)


def test_the_partial_windows_at_the_start_do_not_count_again():
    (segment,) = segments(np.repeat([1.2, 0.4], 10))
    assert segment.uncertainty == pytest.approx(0.8)
