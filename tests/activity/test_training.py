import json

import numpy as np
import pytest

from fusenode import ActivityModel, InputError
from fusenode.activity.classifier import LogitSums
from fusenode.activity.training import assign_folds, train_classifier
from tests.activity.scenes import ACTIVITIES, clip, clips, footage, model


def classify_clip(classifier, each):
    return classifier.classify(classifier.sum_clip_logits(each.observations))


def test_classes_that_differ_only_in_motion_are_told_apart():
    def versions(seed):
        frames, _ = footage("cooking", seed)
        kinds = {"frozen": frames[:1] * len(frames), "panning": frames, "reversed": frames[::-1]}
        return [clip(label, seed, version, None) for label, version in kinds.items()]

    classifier = train_classifier([each for seed in range(4) for each in versions(seed)]).classifier
    assert [classify_clip(classifier, each).label for each in versions(9)] == classifier.labels


def test_a_change_of_appearance_is_told_from_its_reverse_where_the_flow_is_the_same():
    def versions(seed):
        tint = np.random.default_rng(seed).uniform(0.6, 1, 3)
        scene = footage((tuple(tint), 2, 400), seed)[0]
        yellowing = [(f * (1 - n / 40, 1, 1)).astype(np.uint8) for n, f in enumerate(scene)]
        clearing = [(f * (0.4 + n / 40, 1, 1)).astype(np.uint8) for n, f in enumerate(scene)]
        kinds = {"backwards": clearing, "forwards": yellowing}
        return [clip(label, seed, version, None) for label, version in kinds.items()]

    training = train_classifier([each for seed in range(8) for each in versions(seed)])
    assert training.training_set.settings["video"].kernel.shares[1] > 0
    labels = [classify_clip(training.classifier, each).label for each in versions(9)]
    assert labels == ["backwards", "forwards"]


def test_two_labels_with_no_validation_error_still_refuse_a_third():
    classifier = train_classifier(clips()[:8]).classifier
    new = [clip("", 20, *footage(activity, 20)) for activity in ACTIVITIES]
    assert [classify_clip(classifier, each).label for each in new] == ["cooking", "<b>rowing", None]


def test_a_fault_in_some_of_a_labels_clips_is_not_learned():
    frames, samples = footage("cooking", 7)
    heads = train_classifier([*clips(), clip("cooking", 7, frames, 0 * samples)]).classifier.heads
    assert heads["audio"].trusted == ["ok"]


def test_validation_keeps_groups_whole_and_every_label_in_training():
    grouped = [
        c._replace(group=f"{c.label}{n // 2 if n > 3 else 0}") for n, c in enumerate(clips())
    ]
    folds = assign_folds(grouped)
    assert folds[:4] == [None] * 4
    assert folds[4::2] == folds[5::2]
    assert len(set(folds[4:])) == 4


def test_a_certain_modality_outweighs_an_uncertain_one():
    classifier, rng = model().classifier, np.random.default_rng(0)
    certain, uncertain = np.tile([30.0, 0, 0], (512, 1)), rng.normal([0, 9, 0], 12, (512, 3))
    for sure, unsure in (("video", "audio"), ("audio", "video")):
        distribution, weights = classifier.fuse(
            LogitSums({sure: certain, unsure: uncertain}, {sure: 1, unsure: 1})
        )
        assert distribution.best == 0
        assert weights[sure] > classifier.heads[sure].share + 0.05


def test_training_repeats_and_a_saved_model_judges_alike(tmp_path):
    ActivityModel(model().backbones, train_classifier(clips()).classifier).save(tmp_path)
    loaded, each = ActivityModel.load(tmp_path), clip("", 0, *footage("cooking", 20))
    before, after = classify_clip(model().classifier, each), classify_clip(loaded.classifier, each)
    assert np.array_equal(before.distribution.samples, after.distribution.samples)
    assert np.array_equal(before.probabilities, after.probabilities)

    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["settings"]["labels"].pop()
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged"):
        ActivityModel.load(tmp_path)


def test_too_little_data_is_refused():
    with pytest.raises(InputError, match="give 2 to"):
        train_classifier(clips()[:4])
    with pytest.raises(InputError, match="nothing to validate on"):
        train_classifier(clips()[:: len(clips()) // len(ACTIVITIES)])
