import json

import numpy as np
import pytest

from fusenode import ActivityModel, InputError
from fusenode.activity.examples import NEVER_HELD_OUT, assign_folds, collect_examples
from fusenode.activity.training import train_classifier
from tests.activity.scenes import ACTIVITIES, STRANGE, clip, clips, footage, model, room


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
    assert training.settings["video"].shares["trend"] > 0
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
    folds = assign_folds(grouped).tolist()
    assert folds[:4] == [NEVER_HELD_OUT] * 4
    assert folds[4::2] == folds[5::2]
    assert len(set(folds[4:])) == 4


def test_one_persons_clips_of_every_label_are_held_out_together():
    folds = assign_folds([each._replace(group=f"g{n % 4}") for n, each in enumerate(clips())])
    assert folds.tolist() == [0, 1, 2, 3] * 3


def test_a_long_clip_gives_several_examples():
    long = clip("cooking", 9, *footage("cooking", 9, 31))
    examples = collect_examples([*clips()[4:], long], sorted(ACTIVITIES))["video"]
    assert [len(each) for each in examples.windows[-3:]] == [1, 12, 12]


def test_a_new_person_in_a_new_room_is_known_by_how_they_move():
    def versions(seed):
        return [clip(way, seed, room(way, seed), None) for way in ("falling", "rising", "walking")]

    training = train_classifier([each for seed in range(4) for each in versions(seed)])
    assert training.settings["video"].shares["action"] > 0.3
    labels = [classify_clip(training.classifier, each).label for each in versions(9)]
    assert labels == ["falling", "rising", "walking"]


@pytest.mark.parametrize(("sure", "unsure"), [("video", "audio"), ("audio", "video")])
def test_a_familiar_modality_outweighs_an_unfamiliar_one(sure, unsure):
    classifier = model().classifier
    familiar, strange = (
        classifier.sum_clip_logits(clip("", 20, *footage(activity, 20)).observations)
        for activity in ("sweeping", STRANGE)
    )
    result = classifier.classify(familiar.only(sure) + strange.only(unsure))
    assert classifier.labels[result.distribution.best] == "sweeping"
    assert result.weights[sure] > 0.9


def test_a_modality_that_says_nothing_about_the_labels_gets_almost_no_weight():
    def with_any_sound(label, seed):
        return clip(label, seed, footage(label, seed)[0], footage("cooking", seed)[1])

    taught = [with_any_sound(label, seed) for label in ACTIVITIES for seed in range(4)]
    result = classify_clip(train_classifier(taught).classifier, with_any_sound("sweeping", 20))
    assert (result.label, result.weights["video"]) == ("sweeping", pytest.approx(1, abs=0.1))


def test_the_background_is_recognised_but_never_named():
    renamed = [c._replace(label=c.label.replace("cooking", "_background")) for c in clips()]
    classifier = train_classifier(renamed).classifier
    result = classify_clip(classifier, clip("", 20, *footage("cooking", 20)))
    assert (result.label, classifier.labels[result.distribution.best]) == (None, "_background")
    assert result.uncertainty < result.known_up_to


def test_hidden_layers_learn_too():
    classifier = train_classifier(clips()[2:6], hidden=[8]).classifier
    assert len(classifier.heads["video"].network.layers) == 2
    assert classify_clip(classifier, clips()[2]).label == "cooking"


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
