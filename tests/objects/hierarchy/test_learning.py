import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from fusenode import Example, ObjectFinder
from fusenode.objects import train_objects
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.learning import learn
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.observations import PointSet
from tests.objects.things import clutter, placed, thing

seeded = settings(max_examples=15, deadline=None, derandomize=True)


def point_set(random, count=32):
    normals = random.normal(size=(count, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    points = np.c_[random.uniform(-40, 40, (count, 3)), normals]
    return PointSet(points.astype("f4"), random.normal(0, 3, (count, 16)).astype("f4"))


@seeded
@given(st.integers(0, 2**32))
def test_the_chain_of_potentials_puts_each_primitive_where_it_was_seen(seed):
    seen = point_set(np.random.default_rng(seed))
    network, (top,), (pose,) = learn(MarkovNetwork.empty(), [seen])
    assert np.bincount(network.layer).tolist() == [32, 16, 8, 4, 2, 1]
    leaves = network.tables.leaf_point[network.tables.leaf_start[top] :]
    rebuilt = np.c_[poses.apply(pose, leaves[:, :3]), poses.rotate(pose, leaves[:, 3:])]
    assert KDTree(rebuilt).query(seen.points)[0].max() < 0.01


def test_a_constellation_that_recurs_in_two_objects_is_one_subgraph():
    random = np.random.default_rng(0)
    common, objects = point_set(random, 8), []
    for shift in (200, -300):
        own = point_set(random, 8)
        own.points[:, 0] += shift
        objects.append(
            PointSet(*(np.vstack(both) for both in zip(common[:2], own[:2], strict=True)))
        )
    network, tops, _ = learn(MarkovNetwork.empty(), objects)
    shared = network.descendants(tops[:1]) & network.descendants(tops[1:])
    assert np.bincount(network.layer[shared]).tolist() == [8, 4, 2, 1]


def test_a_view_reuses_the_large_parts_of_one_that_it_resembles():
    changed = placed(np.zeros((96, 96, 3), "u1"), thing(1), 47, 49, 25)
    changed[:, 64:] = thing(2)[:, 64:]
    model = train_objects([Example("a", thing(1)), Example("b", changed)])
    assert sum(layer["shared_by_objects"] for layer in model.layers()[3:]) >= 2
    for label, pixels in (("a", thing(1)), ("b", changed)):
        (found,) = ObjectFinder(model).find(placed(clutter(), pixels, 160, 120, 50))
        assert found.label == label
