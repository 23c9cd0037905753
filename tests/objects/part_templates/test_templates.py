from itertools import accumulate

import cv2
import numpy as np
import pytest

from fusenode import Example, ObjectFinder
from fusenode.objects import train_objects
from testbed.needs import shared_data
from tests.objects.things import cart, centre_of, clutter


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """A model of cars, and an unseen street: empty, and with each of 20 unseen cars."""
    model = tmp_path_factory.mktemp("cars")
    folder = shared_data("objects/uiuc-cars/TrainImages")
    cars, others = (
        [cv2.imread(str(folder / f"{kind}-{n}.pgm"), cv2.IMREAD_GRAYSCALE) for n in range(count)]
        for kind, count in (("pos", 270), ("neg", 140))
    )
    train_objects([Example("car", car) for car in cars[:250]], others[12:]).save(model)
    street = np.vstack([np.hstack(others[n : n + 3]) for n in range(0, 12, 3)])
    scenes = [street.copy() for _ in cars[250:]]
    for scene, car in zip(scenes, cars[250:], strict=True):
        scene[50:90, 120:220] = car
    return model, street, scenes


@pytest.mark.slow
def test_an_unseen_member_of_a_category_outscores_the_street(traffic):
    model, _, scenes = traffic
    finder = ObjectFinder(model, threshold=0, scales=(1, 1), max_angle_deg=0)
    for scene in scenes[:3]:
        assert centre_of(finder.find(scene)[0].box) == pytest.approx((170, 70), abs=8)


@pytest.mark.slow
def test_a_categorys_threshold_rejects_an_empty_street_and_keeps_most_members(traffic):
    model, street, scenes = traffic
    finder = ObjectFinder(model)
    assert finder.find(street) == []
    hits = accumulate(
        any(centre_of(each.box) == pytest.approx((170, 70), abs=8) for each in finder.find(scene))
        for scene in scenes
    )
    assert any(so_far > len(scenes) / 2 for so_far in hits)


@pytest.mark.slow
def test_a_saved_template_finds_unseen_members_of_a_synthetic_category(tmp_path):
    backgrounds = [clutter(seed)[:96, :128] for seed in range(300, 304)]
    train_objects([Example("cart", cart(seed)) for seed in range(192)], backgrounds).save(tmp_path)
    finder = ObjectFinder(tmp_path, scales=(1, 1), max_angle_deg=0)
    assert list(finder.model.category_templates) == ["cart"]
    for seed in range(500, 503):
        scene = clutter(seed)[:120, :160] // 3 + 80
        assert finder.find(scene) == []
        scene[40:88, 50:114] = cart(seed)
        assert centre_of(finder.find(scene)[0].box) == pytest.approx((82, 64), abs=6)
