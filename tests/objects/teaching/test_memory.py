import tracemalloc

import cv2
import numpy as np
import pytest

from fusenode import Example, InputError, read_examples
from fusenode.objects import train_objects
from testbed.harness import write_images
from tests.objects.things import thing

SHAPE = 1500, 2000, 3


def peak_bytes(folder, count, boxed):
    folder.mkdir()
    rows = ["file,label,x,y,w,h"]
    for number in range(count):
        pixels, side = np.full(SHAPE, 90, np.uint8), 100 if boxed else 1200
        left = 50 * number
        pixels[100 : 100 + side, left : left + side] = cv2.resize(thing(1), (side, side))
        write_images(folder / "a", {f"{number}.jpg": pixels})
        rows.append(f"a/{number}.jpg,a,{left},100,{side},{side}")
    if boxed:
        (folder / "boxes.csv").write_text("\n".join(rows))
    tracemalloc.start()
    try:
        model = train_objects(*read_examples(folder))
        assert bool(model.hough_forests) == boxed
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("boxed", [False, True], ids=["views", "whole frames"])
def test_further_photographs_are_not_held_in_memory(tmp_path, boxed):
    few, many = (peak_bytes(tmp_path / str(count), count, boxed) for count in (4, 12))
    assert many - few < 2 * np.prod(SHAPE)


def test_an_object_far_larger_than_the_others_is_refused():
    model = train_objects([Example("a", thing(1))])
    with pytest.raises(InputError, match="2000 pixels across"):
        train_objects([Example("b", np.zeros(SHAPE, np.uint8))], model=model)
