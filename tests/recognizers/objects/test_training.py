"""Teaching with the pretrained backbone. One model learns a label of each role."""

from dataclasses import replace

import numpy as np
import pytest

from fusenode import Example, InputError, ObjectFinder, ObjectModel, ObjectTracker, train_objects
from fusenode.objects.boxes import overlap
from fusenode.objects.patches import learning
from fusenode.recognizers.objects.backbone import load_backbone
from fusenode.recognizers.objects.commands import DEFAULT_BACKBONE
from testbed import needs
from tests.objects.things import cart, centre_of, clutter, desk, placed, thing


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    try:
        load_backbone(DEFAULT_BACKBONE)
    except InputError as error:
        needs.missing(str(error))
    examples = [Example("disc", thing(1))] * 24 + [Example("cart", cart(n)) for n in range(192)]
    examples += [Example("pebble", desk(n)[0], box=desk(n)[1]) for n in range(24)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learning, "TRAINING", replace(learning.TRAINING, full_effort_sprites=1000))
        train_objects(examples).save(folder := tmp_path_factory.mktemp("model"))
    return ObjectModel.load(folder)


def street(left):
    scene = clutter(500) // 3 + 80
    scene[90:138, left : left + 64] = cart(500)
    return scene


@pytest.mark.slow
def test_votes_replace_the_forest_and_the_template_and_set_each_threshold(model):
    assert (model.hough_forests, model.category_templates) == ((), {})
    assert model.thresholds.keys() == {"disc", "cart", "pebble"}
    for seed in range(100, 103):
        pixels, box = desk(seed)
        found = ObjectFinder(model).find(pixels)[0]
        assert (found.label, overlap(found.box, box) > 0.5) == ("pebble", True)


@pytest.mark.slow
def test_a_new_member_is_found_upright_and_on_its_side(model):
    (found,) = ObjectFinder(model).find(street(120))
    assert (found.label, overlap(found.box, (120, 90, 64, 48)) > 0.6) == ("cart", True)
    on_its_side = np.ascontiguousarray(np.rot90(street(120)))
    (found,) = ObjectFinder(model).find(on_its_side)
    assert found.angle_deg == pytest.approx(90, abs=25)
    upright = ObjectFinder(model, max_angle_deg=20).find(on_its_side)
    assert all(abs(each.angle_deg) < 30 and each.score < found.score for each in upright)


@pytest.mark.slow
def test_a_member_is_followed_between_searches(model):
    tracker = ObjectTracker(ObjectFinder(model))
    for n in range(8):
        (found,) = tracker.update(street(100 + 5 * n), n * 33_000_000)
    assert found.track == 1
    assert centre_of(found.box) == pytest.approx((167, 114), abs=8)


@pytest.mark.slow
def test_a_close_up_is_found_at_any_angle_and_no_other_disc_passes_for_it(model):
    finder = ObjectFinder(model)
    found = finder.find(placed(clutter(), thing(1), 160, 120, 130, 1.2))[0]
    assert (found.label, found.angle_deg) == ("disc", pytest.approx(130, abs=5))
    others = [finder.find(placed(clutter(n), thing(n), 160, 120)) for n in range(2, 6)]
    assert "disc" not in [each.label for found in others for each in found]


@pytest.mark.slow
def test_a_lesson_can_be_added_and_tiny_pictures_are_searched(model):
    finder = ObjectFinder(train_objects([Example("badge", thing(2))], model=model, backbone=None))
    scene = placed(placed(clutter(), thing(2), 80, 120), thing(1), 230, 120)
    assert {"badge", "disc"} <= {each.label for each in finder.find(scene)}
    assert finder.find(np.zeros((1, 1), np.uint8)) == []


def test_without_a_network_it_still_learns_and_says_what_it_lacks(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    model = train_objects([Example("disc", thing(1))])
    assert "without a backbone" in caplog.text
    assert ObjectFinder(model).find(placed(clutter(), thing(1), 160, 120))[0].label == "disc"


def test_a_named_backbone_that_is_unusable_is_an_error(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"nothing")
    with pytest.raises(InputError, match="is not timm's"):
        train_objects([Example("disc", thing(1))], backbone=tmp_path)
