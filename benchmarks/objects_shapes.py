"""6-DoF poses with no initial guess: a bunny and a carton in scans, and a cat in a depth image."""

import json

import cv2
import numpy as np
from measure import timed
from objects_data import OBJECTS
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from fusenode.objects import Cloud, ShapeFinder, train_shapes
from fusenode.recognizers.objects.clouds import read_cloud


def searched(shape, scene):
    finder = ShapeFinder(train_shapes({"shape": shape}))
    finder.find(shape)
    found, seconds = timed(finder.find, scene)
    scores = [round(each.score, 2) for each in found]
    print(f"  scores {scores} in {seconds:.1f} s")
    return found[0].pose if found else np.eye(4)


def moved(pose, points):
    return points @ pose[:3, :3].T + pose[:3, 3]


def bunny():
    print("bunny")
    folder = OBJECTS / "stanford-bunny"
    shape, truth = read_cloud(folder / "bun045.ply"), np.loadtxt(folder / "bun045_to_bun000.txt")
    pose = searched(shape, read_cloud(folder / "bun000.ply"))
    turn = Rotation.from_matrix(pose[:3, :3] @ truth[:3, :3].T).magnitude()
    shift = np.linalg.norm(pose[:3, 3] - truth[:3, 3])
    print(f"  off by {np.degrees(turn):.2f} degrees and {shift * 1000:.2f} mm")


def cat():
    print("cat")
    folder, meshes = OBJECTS / "linemod-rgbd-frame", OBJECTS / "linemod-occluded" / "models_eval"
    stated = json.loads((folder / "gt.json").read_text())
    diameter_mm = json.loads((meshes / "models_info.json").read_text())["6"]["diameter"]
    truth = np.c_[np.reshape(stated["cam_R_m2c"], (3, 3)), np.divide(stated["cam_t_m2c"], 1000)]
    fx, _, cx, _, fy, cy, *_ = np.ravel(stated["cam_K"])
    depth = cv2.imread(str(folder / "depth.png"), cv2.IMREAD_UNCHANGED)
    shape = read_cloud(meshes / "obj_000006.ply")
    pose = searched(shape, Cloud.from_depth(depth, (fx, fy, cx, cy)))
    add_mm = 1000 * np.linalg.norm(moved(pose, shape.points) - moved(truth, shape.points), axis=1)
    print(f"  ADD {add_mm.mean():.1f} mm, {add_mm.mean() / diameter_mm:.1%} of the diameter")


def carton():
    """It has no true pose, so the measure is how near it lies to the scene's points."""
    print("carton")
    shape = read_cloud(OBJECTS / "pcl-milk" / "milk.pcd")
    scene = read_cloud(OBJECTS / "pcl-milk" / "milk_cartoon_all_small_clorox.pcd")
    gaps = KDTree(scene.points).query(moved(searched(shape, scene), shape.points))[0]
    print(f"  95% of its points are within {1000 * np.quantile(gaps, 0.95):.1f} mm of the scene's")


def absent():
    """Each shape in each cluttered scene that does not hold it."""
    stated = json.loads((OBJECTS / "linemod-rgbd-frame" / "gt.json").read_text())
    fx, _, cx, _, fy, cy, *_ = np.ravel(stated["cam_K"])
    depth = cv2.imread(str(OBJECTS / "linemod-rgbd-frame" / "depth.png"), cv2.IMREAD_UNCHANGED)
    desk = Cloud.from_depth(depth, (fx, fy, cx, cy))
    table = read_cloud(OBJECTS / "pcl-milk" / "milk_cartoon_all_small_clorox.pcd")
    meshes = sorted((OBJECTS / "linemod-occluded" / "models_eval").glob("*.ply"))
    scans = [OBJECTS / "stanford-bunny" / name for name in ("bun000.ply", "bun045.ply")]
    not_on_desk = [meshes[3], meshes[5], meshes[7], OBJECTS / "pcl-milk" / "milk.pcd"]
    searches = [(path, desk) for path in (*not_on_desk, *scans)]
    searches += [(path, table) for path in (*meshes, *scans)]
    false = [
        path.name
        for path, scene in searches
        if ShapeFinder(train_shapes({"shape": read_cloud(path)})).find(scene)
    ]
    print(f"absent shapes with a pose: {len(false)} of {len(searches)} {false}")


if __name__ == "__main__":
    bunny()
    cat()
    carton()
    absent()
