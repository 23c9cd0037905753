from types import SimpleNamespace

import numpy as np
import pytest

from fusenode.activity.classifier import Classification
from fusenode.activity.features.windows import OK, VIDEO, Observation
from fusenode.activity.segments import Segmenter


class Doubter:
    """An embedding is its doubt and the probability of "a". The threshold is 1."""

    labels, steadies_labels = ("a", "b"), True

    def __init__(self):
        head = SimpleNamespace(trusted=[OK], logits=lambda windows: windows[0].embedding)
        self.heads = {VIDEO: head}

    def classify(self, logit_sums, leniency=1.0):
        doubt, a = logit_sums.mean(VIDEO)
        distribution = SimpleNamespace(entropy=doubt, best=int(a < 0.5))
        label = self.labels[distribution.best] if doubt <= leniency else None
        return Classification(
            label, np.array([a, 1 - a]), distribution, doubt, leniency, {VIDEO: 1}
        )


def revisions(doubts, probabilities=0.9, whole=False):
    """Ten doubts make a second."""
    rows = np.column_stack(np.broadcast_arrays(doubts, probabilities))
    segmenter = Segmenter(Doubter(), 0, whole=whole)
    segmenter.add(VIDEO, (Observation(n * 10**8, OK, x, x, x) for n, x in enumerate(rows, 1)))
    return [*segmenter.advance(len(rows) * 10**8), segmenter.finish()]


def segments(*series):
    return [each for each in revisions(*series) if each.final]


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


def test_only_a_clearly_more_probable_label_cuts():
    wavering = segments(0.5, np.repeat([0.95, 0.2, 0.95, 0.2], 60))
    assert [each.label for each in wavering] == ["a"]
    first, second = segments(0.5, np.repeat([0.98, 0.02], 60))
    assert (first.label, second.label) == ("a", "b")
    assert first.end_ns == pytest.approx(6e9, abs=5e8)


def test_a_label_stays_while_the_doubt_is_just_above_the_threshold():
    hypotheses = revisions(doubts := np.repeat([0.95, 1.08], [30, 200]))
    assert {(each.id, each.label) for each in hypotheses} == {(0, "a")}
    assert 1 < hypotheses[-1].uncertainty <= hypotheses[-1].threshold
    *_, final = revisions(doubts, whole=True)
    assert (final.label, final.threshold) == (None, 1)


def test_a_new_segment_is_not_judged_by_the_end_of_the_old_one():
    hypotheses = revisions(np.repeat([1.5, 0.9], 60))
    assert [each.label for each in hypotheses if each.final] == [None, "a"]
    assert hypotheses[-1].uncertainty == pytest.approx(0.9)


def test_the_next_activity_does_not_flip_the_label_before_the_cut():
    hypotheses = revisions(np.repeat([0.95, 2], 60))
    assert [each.label for each in hypotheses if each.final] == ["a", None]
    assert len({(each.id, each.label) for each in hypotheses}) == 2
    assert all(each.uncertainty <= each.threshold for each in hypotheses if each.label)


def test_a_held_label_gives_way_to_lasting_evidence_and_never_reaches_a_final():
    *_, last_revision, final = revisions(0.5, np.repeat([0.9, 0.3], [30, 200]))
    assert (last_revision.id, last_revision.label) == (0, "b")
    *_, last_revision, final = revisions(np.repeat([0.95, 2], [30, 12]))
    assert (last_revision.label, final.label) == ("a", None)


def test_the_partial_windows_at_the_start_do_not_count_again():
    (segment,) = segments(np.repeat([1.2, 0.4], 10))
    assert segment.uncertainty == pytest.approx(0.8)
