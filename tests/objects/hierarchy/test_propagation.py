import numpy as np
import pytest

from fusenode import Example, ObjectFinder
from fusenode.objects import train_objects
from fusenode.objects.hierarchy import kernels, poses
from fusenode.objects.hierarchy.parameters import INFERENCE
from fusenode.objects.hierarchy.propagation import Particles
from tests.objects.things import clutter, placed, thing


@pytest.fixture(scope="module")
def model():
    return train_objects([Example("a", thing(1))])


@pytest.fixture
def beliefs(model):
    return ObjectFinder(model).observe(placed(clutter(), thing(1), 160, 120))


def top_at(model, x, y, angle=0.0):
    return Particles.at(model.tops, poses.compose(poses.planar(x, y, angle), model.top_poses))


def test_parts_are_weighed_where_each_view_pose_puts_them(model, beliefs):
    frames = poses.planar([160.3, 162.2, 30], 119.6, [0.01, 0.05, 1])
    tops = model.particles_at(np.zeros(3, int), frames)
    beliefs.weigh(tops, steps=0)
    asked = beliefs.part_evidence(Particles.at(model.tops, model.top_poses), frames)
    assert asked[:, 0] == pytest.approx(tops.weight, rel=0.01)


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
            scene.nearest[tuple(np.mod(cell, scene.nearest.shape))] % kernels.MAX_POINTS - 1,
            tables.leaf[row],
        )
        offset, facing = scene.points[match, :3] - place, scene.points[match, 3:]
        log_phi = (
            scene.rarity[primitive]
            - scene.crowding[match]
            - np.linalg.norm(scene.appearance[1, match] - tables.appearance[primitive])
            - (offset @ facing / INFERENCE.across_sigma) ** 2 / 2
            - offset @ offset / INFERENCE.along_sigma**2 / 2
            - (1 - normal @ facing) / INFERENCE.normal_sigma**2
        )
        expected += max(log_phi, INFERENCE.missing) if match >= 0 else INFERENCE.missing
    beliefs.weigh(top, steps=0)
    assert expected > 100
    assert top.weight[0] == pytest.approx(expected, rel=1e-3)


def test_a_particle_climbs_to_the_mode(model, beliefs):
    top = top_at(model, 163, 118, 0.08)
    beliefs.weigh(top, steps=5)
    frame = poses.compose(top.pose[0], model.view_poses_in_top[0])
    assert frame[:2] == pytest.approx([160, 120], abs=0.8)
    assert poses.angle_of(frame) == pytest.approx(0, abs=0.015)


def test_pruning_keeps_the_best_of_each_mode(beliefs):
    particles = Particles.at([5, 5, 6, 5, 5], poses.planar([1, 2, 1, 50, 90], 1))
    particles.weight[:] = 1, 4, 3, 2, -1
    assert beliefs.pruned(particles, 100, step=6, regions=5).weight.tolist() == [4, 3, 2, -1]
