import numpy as np
import pytest

from fusenode import Example, InputError, ObjectFinder, ObjectModel
from fusenode.objects import train_objects
from tests.objects.things import clutter, placed, thing


@pytest.fixture(scope="module")
def model():
    return train_objects([Example("a", thing(1))])


def test_a_further_object_changes_nothing_that_was_learned(model, tmp_path):
    model.save(tmp_path / "model")
    grown = train_objects([Example("b", thing(2))], model=ObjectModel.load(tmp_path / "model"))
    for name, old in model.network.arrays().items():
        assert np.array_equal(grown.network.arrays()[name][: len(old)], old)
    scene = placed(placed(clutter(), thing(1), 80, 120), thing(2), 230, 120)
    assert sorted(each.label for each in ObjectFinder(grown).find(scene)) == ["a", "b"]


def test_a_model_whose_links_lead_nowhere_is_refused(model, tmp_path):
    broken = model.network.extended(1, layer=8, link=[[len(model.network), 10**6]], link_pose=[[1]])
    ObjectModel(True, 1, broken, model.views, model.tops, model.top_poses).save(tmp_path / "m")
    with pytest.raises(InputError, match="damaged"):
        ObjectModel.load(tmp_path / "m")
