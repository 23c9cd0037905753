import cv2
import numpy as np
import pytest

from fusenode import Example, InputError, ObjectFinder
from fusenode.objects import train_objects
from tests.objects.things import clutter, placed, thing


def test_backgrounds_raise_the_threshold_of_what_they_resemble():
    lookalike = placed(clutter(), thing(2), 160, 120)
    lookalike[:, 165:] = 90
    examples = [Example("b", thing(2))]
    assert ObjectFinder(train_objects(examples)).find(lookalike)
    wary = ObjectFinder(train_objects(examples, [lookalike]))
    assert not wary.find(lookalike)
    assert wary.find(placed(clutter(), thing(2), 160, 120))


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (Example("x", np.zeros((50, 50), "u1")), "too few edges"),
        (Example("x", np.zeros((50, 50))), "8-bit"),
        (Example("x", thing(1), box=(500, 0, 50, 50)), "outside"),
    ],
)
def test_an_unusable_example_is_explained(example, cause):
    with pytest.raises(InputError, match=cause):
        train_objects([example])


def test_photographs_far_larger_than_any_frame_get_a_warning(caplog):
    train_objects([Example("a", cv2.resize(thing(1), (1200, 1200)))])
    assert "1200 pixels across" in caplog.text
