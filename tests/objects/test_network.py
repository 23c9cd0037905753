import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from fusenode import Example, InputError, ObjectFinder, ObjectModel, train_objects
from fusenode.objects.hierarchy import edges, kernels, poses
from fusenode.objects.hierarchy.learning import Exposure, learn
from fusenode.objects.hierarchy.network import Network
from fusenode.objects.hierarchy.propagation import Particles
from tests.objects.things import clutter, placed, thing

seeded = settings(max_examples=15, deadline=None, derandomize=True)


def exposure(random, count=32):
    normals = random.normal(size=(count, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    points = np.c_[random.uniform(-40, 40, (count, 3)), normals]
    return Exposure(points.astype("f4"), random.normal(0, 3, (count, 16)).astype("f4"))


@pytest.fixture(scope="module")
def model():
    return train_objects([Example("a", thing(1))])


@pytest.fixture
def beliefs(model):
    return ObjectFinder(model).observe(placed(clutter(), thing(1), 160, 120))


def top_at(model, x, y, angle=0.0):
    return Particles.at(model.tops, poses.compose(poses.planar(x, y, angle), model.top_poses))


@seeded
@given(st.integers(0, 2**32))
def test_poses_compose_and_invert_as_their_matrices_do(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 7))
    turn = Rotation.from_quat(np.roll(a[3:], -1)).as_matrix()
    assert poses.matrix_of(a)[:3, :3] == pytest.approx(turn * (a[3:] @ a[3:]))
    product = poses.matrix_of(a) @ poses.matrix_of(b)
    assert poses.matrix_of(poses.compose(a, b)) == pytest.approx(product)
    assert poses.matrix_of(poses.invert(a)) == pytest.approx(np.linalg.inv(poses.matrix_of(a)))


@seeded
@given(st.integers(0, 2**32))
def test_the_chain_of_potentials_puts_each_primitive_where_it_was_seen(seed):
    seen = exposure(np.random.default_rng(seed))
    network, (top,), (pose,) = learn(Network.empty(), [seen])
    assert np.bincount(network.layer).tolist() == [32, 16, 8, 4, 2, 1]
    leaves = network.tables.leaf_point[network.tables.leaf_start[top] :]
    rebuilt = np.c_[poses.apply(pose, leaves[:, :3]), poses.rotate(pose, leaves[:, 3:])]
    assert KDTree(rebuilt).query(seen.points)[0].max() < 0.01


def test_a_constellation_that_recurs_in_two_objects_is_one_subgraph():
    random = np.random.default_rng(0)
    common, objects = exposure(random, 8), []
    for shift in (200, -300):
        own = exposure(random, 8)
        own.points[:, 0] += shift
        objects.append(
            Exposure(*(np.vstack(both) for both in zip(common[:2], own[:2], strict=True)))
        )
    network, tops, _ = learn(Network.empty(), objects)
    shared = network.beneath(tops[:1]) & network.beneath(tops[1:])
    assert np.bincount(network.layer[shared]).tolist() == [8, 4, 2, 1]


def test_a_view_reuses_the_large_parts_of_one_that_it_resembles():
    changed = placed(np.zeros((96, 96, 3), "u1"), thing(1), 47, 49, 25)
    changed[:, 64:] = thing(2)[:, 64:]
    model = train_objects([Example("a", thing(1)), Example("b", changed)])
    assert sum(layer["shared_by_objects"] for layer in model.layers()[3:]) >= 2
    for label, pixels in (("a", thing(1)), ("b", changed)):
        (found,) = ObjectFinder(model).find(placed(clutter(), pixels, 160, 120, 50))
        assert found.label == label


def test_asking_for_parts_weighs_them_where_each_frame_puts_them(model, beliefs):
    frames = poses.planar([160.3, 162.2, 30], 119.6, [0.01, 0.05, 1])
    tops = model.particles_at(np.zeros(3, int), frames)
    beliefs.weigh(tops, steps=0)
    asked = beliefs.asked(Particles.at(model.tops, model.top_poses), frames)
    assert asked[:, 0] == pytest.approx(tops.weight, rel=0.01)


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


def test_upward_messages_invert_the_potentials(model, beliefs):
    pose = poses.planar(30, 40, 1.0, 1.2)
    parent, child = model.network.link[-1]
    expected = poses.compose(pose, model.network.link_pose[-1])
    proposed = beliefs.proposals(Particles.at([child], expected))
    assert proposed.vertex.tolist() == [parent]
    assert proposed.pose[0] == pytest.approx(pose, abs=1e-3)


def test_a_weight_is_the_sum_of_its_observation_potentials(model, beliefs):
    top, scene, tables = top_at(model, 161.2, 119.3, 0.03), beliefs.scene, model.network.tables
    expected = 0
    for row in range(tables.leaf_start[model.tops[0]], len(tables.leaf)):
        place = poses.apply(top.pose[0], tables.leaf_point[row, :3])
        normal = poses.rotate(top.pose[0], tables.leaf_point[row, 3:])
        cell = kernels._cell_of(*place, *normal[:2], scene.cell, True)
        match, primitive = (
            scene.nearest[tuple(np.mod(cell, scene.nearest.shape))] % kernels.POINTS - 1,
            tables.leaf[row],
        )
        offset, facing = scene.points[match, :3] - place, scene.points[match, 3:]
        log_phi = (
            scene.rarity[primitive]
            - scene.crowding[match]
            - np.linalg.norm(scene.appearance[1, match] - tables.appearance[primitive])
            - (offset @ facing / kernels.ACROSS_SIGMA) ** 2 / 2
            - offset @ offset / kernels.ALONG_SIGMA**2 / 2
            - (1 - normal @ facing) / kernels.NORMAL_SIGMA**2
        )
        expected += max(log_phi, kernels.MISSING) if match >= 0 else kernels.MISSING
    beliefs.weigh(top, steps=0)
    assert expected > 100
    assert top.weight[0] == pytest.approx(expected, rel=1e-3)


def test_a_particle_climbs_to_the_mode(model, beliefs):
    top = top_at(model, 163, 118, 0.08)
    beliefs.weigh(top, steps=5)
    frame = poses.compose(top.pose[0], model.view_poses[0])
    assert frame[:2] == pytest.approx([160, 120], abs=0.8)
    assert poses.angle_of(frame) == pytest.approx(0, abs=0.015)


def test_thinning_keeps_the_best_of_each_mode(beliefs):
    particles = Particles.at([5, 5, 6, 5, 5], poses.planar([1, 2, 1, 50, 90], 1))
    particles.weight[:] = 1, 4, 3, 2, -1
    assert beliefs.thinned(particles, 100, step=6, regions=5).weight.tolist() == [4, 3, 2, -1]


def test_an_edge_is_described_by_each_of_its_sides():
    pixels = np.full((60, 60, 3), 40, np.uint8)
    pixels[:, 30:] = 50, 120, 220
    seen, _ = edges.observe_picture(pixels, np.ones(1, "f4"))
    assert seen.points[:, 0] == pytest.approx(29.5, abs=0.51)
    assert np.abs(seen.points[:, 3]) == pytest.approx(1)
    sides = np.where(seen.points[:, 3:4] > 0, [50, 120, 220], 40)
    assert edges.colours_of(seen.appearance[0]) == pytest.approx(sides, abs=8)
