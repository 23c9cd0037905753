import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from fusenode.objects.hierarchy import poses

seeded = settings(max_examples=15, deadline=None, derandomize=True)


@seeded
@given(st.integers(0, 2**32))
def test_poses_compose_and_invert_as_their_matrices_do(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 7))
    turn = Rotation.from_quat(np.roll(a[3:], -1)).as_matrix()
    assert poses.matrix_of(a)[:3, :3] == pytest.approx(turn * (a[3:] @ a[3:]))
    product = poses.matrix_of(a) @ poses.matrix_of(b)
    assert poses.matrix_of(poses.compose(a, b)) == pytest.approx(product)
    assert poses.matrix_of(poses.invert(a)) == pytest.approx(np.linalg.inv(poses.matrix_of(a)))
