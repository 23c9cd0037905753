import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from trimesh.creation import box

from fusenode import Cloud, Expectation, InputError, ShapeFinder, train_shapes
from fusenode.objects import ShapeTracker
from fusenode.recognizers.objects.clouds import read_cloud
from testbed.needs import shared_data
from tests.objects.things import INTRINSICS, depth_of, lump


@pytest.fixture(scope="module")
def shape():
    return Cloud.from_mesh(*lump())


@pytest.fixture(scope="module")
def model(shape):
    return train_shapes({"lump": shape})


def test_a_mesh_is_found_and_followed_in_depth_images(shape, model):
    tracker = ShapeTracker(ShapeFinder(model))
    for n in range(2):
        turn = Rotation.from_rotvec([1, 2 + 0.04 * n, -0.5])
        points = turn.apply(shape.points) + np.array([0.01 + 0.003 * n, 0, 0.6])
        (found,) = tracker.update(Cloud.from_depth(depth_of(points), INTRINSICS))
        errors = shape.points @ found.pose[:3, :3].T + found.pose[:3, 3] - points
        assert np.linalg.norm(errors, axis=1).mean() < 0.003
        assert found.track == 1
    for empty in (depth_of(np.zeros((0, 3))), np.zeros((120, 160), "u2")):
        assert tracker.update(Cloud.from_depth(empty, INTRINSICS)) == []


def test_an_expectation_admits_a_faint_shape_only_where_it_applies(shape, model):
    scene = Cloud.from_depth(depth_of(shape.points + np.array([0, 0, 0.6])), INTRINSICS)
    strict = ShapeFinder(model, threshold=1.2 * ShapeFinder(model).find(scene)[0].score)
    assert strict.find(scene, [Expectation("lump", (0, 0, 30, 30))]) == []
    assert len(strict.find(scene, [Expectation("lump", (40, 20, 80, 80))])) == 1
    with pytest.raises(InputError, match="depth image"):
        strict.find(shape, [Expectation(region=(0, 0, 30, 30))])


@pytest.mark.slow
def test_one_scan_of_the_bunny_is_found_in_another():
    folder = shared_data("objects/stanford-bunny")
    model = train_shapes({"bunny": read_cloud(folder / "bun045.ply")})
    (found,) = ShapeFinder(model).find(read_cloud(folder / "bun000.ply"))
    truth = np.loadtxt(folder / "bun045_to_bun000.txt")
    assert Rotation.from_matrix(found.pose[:3, :3] @ truth[:3, :3].T).magnitude() < np.radians(2)
    assert np.linalg.norm(found.pose[:3, 3] - truth[:3, 3]) < 0.002


@pytest.mark.parametrize("as_scan", [False, True])
def test_a_slab_is_found_in_neither_a_wall_nor_a_lump(shape, as_scan):
    mesh = box((0.12, 0.08, 0.03))
    slab = Cloud.from_mesh(np.array(mesh.vertices), np.array(mesh.faces))
    front = slab.normals.sum(1) < 0  # three sides, as a scan shows them
    finder = ShapeFinder(train_shapes({"slab": Cloud(slab.points[front], slab.normals[front])}))

    def found_among(points):
        scene = Cloud.from_depth(depth_of(points), INTRINSICS)
        return finder.find(Cloud(scene.points) if as_scan else scene)

    other, place = shape.points + np.array([0.07, 0, 0.7]), np.array([-0.085, 0, 0.7])
    assert found_among(other) == []
    points = Rotation.from_rotvec([0.4, -0.5, 0]).apply(slab.points) + place
    (found,) = found_among(np.vstack([points, other]))
    assert found.pose[:3, 3] == pytest.approx(place, abs=0.005)


@pytest.mark.slow
def test_a_carton_on_a_table_among_bottles_is_found_once():
    pytest.importorskip("pypcd4")
    folder = shared_data("objects/pcl-milk")
    carton = read_cloud(folder / "milk.pcd")
    scene = read_cloud(folder / "milk_cartoon_all_small_clorox.pcd")
    (found,) = ShapeFinder(train_shapes({"milk": carton})).find(scene)
    points = carton.points @ found.pose[:3, :3].T + found.pose[:3, 3]
    assert np.quantile(KDTree(scene.points).query(points)[0], 0.95) < 0.004


def test_a_small_box_is_not_found_in_the_corner_of_a_larger_one():
    def solid(size):
        mesh = box(size)
        return Cloud.from_mesh(np.array(mesh.vertices), np.array(mesh.faces))

    def found_in(cloud):
        points = Rotation.from_rotvec([0.6, -0.7, 0]).apply(cloud.points) + np.array([0, 0, 0.7])
        return finder.find(Cloud.from_depth(depth_of(points), INTRINSICS))

    finder = ShapeFinder(train_shapes({"small": (small := solid((0.09, 0.07, 0.05)))}))
    assert found_in(small)
    assert not found_in(solid((0.13, 0.11, 0.09)))
