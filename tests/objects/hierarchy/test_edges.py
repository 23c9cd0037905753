import numpy as np
import pytest

from fusenode.objects.hierarchy import edges


def test_an_edge_is_described_by_each_of_its_sides():
    pixels = np.full((60, 60, 3), 40, np.uint8)
    pixels[:, 30:] = 50, 120, 220
    seen, _ = edges.observe_picture(pixels, np.ones(1, "f4"))
    assert seen.points[:, 0] == pytest.approx(29.5, abs=0.51)
    assert np.abs(seen.points[:, 3]) == pytest.approx(1)
    sides = np.where(seen.points[:, 3:4] > 0, [50, 120, 220], 40)
    assert edges.colours_of(seen.appearance[0]) == pytest.approx(sides, abs=8)
