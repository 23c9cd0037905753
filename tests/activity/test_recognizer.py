from collections import Counter

import numpy as np
import pytest

from fusenode import ActivityRecognizer, InputError
from fusenode.activity.features.backbone import Backbone
from tests.activity.scenes import ACTIVITIES, STRANGE, footage, model, stimuli


def recognise(*streams):
    recognizer = ActivityRecognizer(model())
    revisions = [h for stream in streams for each in stream for h in recognizer.take(each)]
    return revisions + recognizer.finish()


def finals(hypotheses):
    return [each for each in hypotheses if each.final]


def test_a_stream_becomes_adjoining_segments_that_never_change_once_final():
    script = ["cooking", "sweeping", STRANGE, "<b>rowing"]
    hypotheses = recognise(*(stimuli(*footage(a, 20, 6), 6 * n) for n, a in enumerate(script)))
    segments = finals(hypotheses)
    assert [each.label for each in segments] == ["cooking", "sweeping", None, "<b>rowing"]
    assert [each.end_ns / 1e9 for each in segments] == pytest.approx([6, 12, 18, 24], abs=1)
    assert [each.start_ns for each in segments] == [0, *(each.end_ns for each in segments[:-1])]
    assert len(hypotheses) >= 5 * 24
    for segment in segments:
        revisions = [each for each in hypotheses if each.id == segment.id]
        assert [each.revision for each in revisions] == list(range(len(revisions)))
        assert revisions[-1] is segment


def test_a_brief_interruption_cuts_nothing():
    parts = [("cooking", 4, 0), ("sweeping", 0.5, 4), ("cooking", 4, 4.5)]
    hypotheses = recognise(*(stimuli(*footage(a, 20, length), at) for a, length, at in parts))
    assert {(each.id, each.label) for each in hypotheses[3:]} == {(0, "cooking")}


@pytest.mark.parametrize(
    ("modality", "condition", "spoil"),
    [
        ("video", "missing", lambda frames, _: None),
        ("video", "dark", lambda frames, rng: rng.integers(0, 9, np.shape(frames), np.uint8)),
        ("video", "frozen", lambda frames, _: frames[:1] * len(frames)),
        ("video", "noisy", lambda frames, rng: rng.integers(0, 256, np.shape(frames), np.uint8)),
        ("audio", "missing", lambda samples, _: None),
        ("audio", "silent", lambda samples, _: 0 * samples),
        ("audio", "noisy", lambda samples, rng: rng.normal(0, 0.1, len(samples))),
    ],
)
def test_a_faulty_modality_is_named_and_the_other_decides(modality, condition, spoil):
    streams = dict(zip(("video", "audio"), footage("sweeping", 20), strict=True))
    streams[modality] = spoil(streams[modality], np.random.default_rng(0))
    (result,) = finals(recognise(stimuli(*streams.values())))
    faulty = result.modalities.pop(modality)
    assert (faulty.condition, faulty.weight, faulty.label) == (condition, 0, None)
    assert result.probabilities == result.modalities.popitem()[1].probabilities
    assert result.label == "sweeping"


def test_with_no_usable_modality_it_does_not_know():
    frames, samples = footage("cooking", 20)
    (result,) = finals(recognise(stimuli(np.zeros_like(frames), 0 * samples)))
    assert (result.label, result.confidence) == (None, pytest.approx(1 / len(ACTIVITIES)))


@pytest.mark.parametrize("second_start_s", [10**6, 0])
def test_a_jump_in_time_starts_a_new_segment(second_start_s):
    one, two = footage("cooking", 20), footage("sweeping", 20)
    first, second = finals(recognise(stimuli(*one, 50), stimuli(*two, second_start_s)))
    assert (first.label, first.end_ns) == ("cooking", 52.5e9)
    assert (second.label, second.start_ns) == ("sweeping", second_start_s * 10**9)
    assert first.id != second.id


def test_nothing_is_embedded_twice(monkeypatch):
    model()
    embedded, embed = Counter(), Backbone.embed
    monkeypatch.setattr(Backbone, "embed", lambda b, x: embedded.update([b.name]) or embed(b, x))
    recognise(stimuli(*footage("cooking", 20, 6.8)))
    assert embedded == {"colour": 10, "spectrum": 13}


def test_bad_input_is_refused_and_loses_nothing():
    recognizer = ActivityRecognizer(model())
    for each in stimuli(*footage("cooking", 20)):
        recognizer.take(each)
    with pytest.raises(InputError, match="give uint8"):
        recognizer.see(np.zeros((9, 9)), 10**12)
    with pytest.raises(InputError, match="not numbers"):
        recognizer.hear(np.full(9, np.nan), 8000, 10**12)
    with pytest.raises(InputError, match="0 Hz"):
        recognizer.hear(np.zeros(9), 0, 10**12)
    assert [each.label for each in recognizer.finish()] == ["cooking"]
