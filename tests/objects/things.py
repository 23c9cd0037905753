"""Made-up objects and scenes."""

import cv2
import numpy as np

SIDE = 96


def thing(seed):
    """A disc of coloured shapes, on black."""
    random = np.random.default_rng(seed)
    pixels = np.full((SIDE, SIDE, 3), random.integers(70, 256, 3), np.uint8)
    for _ in range(12):
        corners = random.integers(0, SIDE, 2) + random.integers(-30, 30, (3, 2))
        cv2.fillPoly(pixels, [corners], random.integers(40, 256, 3).tolist(), cv2.LINE_AA)
    return pixels * cv2.circle(np.zeros_like(pixels), (48, 48), 44, (1, 1, 1), cv2.FILLED)


def clutter(seed=0):
    random = np.random.default_rng(seed + 1000)
    pixels = np.full((240, 320, 3), 110, np.uint8)
    for _ in range(40):
        corners = random.integers(0, (320, 240)) + random.integers(-50, 50, (4, 2))
        cv2.fillPoly(pixels, [corners], random.integers(30, 220, 3).tolist(), cv2.LINE_AA)
    return pixels


def placed(scene, pixels, x, y, angle_deg=0, scale=1):
    placement = cv2.getRotationMatrix2D((48, 48), angle_deg, scale)
    placement[:, 2] += x - 48, y - 48
    moved = cv2.warpAffine(pixels, placement, scene.shape[1::-1])
    return np.where(moved.max(2, keepdims=True) > 35, moved, scene)


def desk(seed, empty=False):
    """Clutter, and the box of a plain orange pebble whose outline is never the same."""
    random, pixels = np.random.default_rng(seed), clutter(seed)
    turns = np.linspace(0, 2 * np.pi, 7)[:-1] + random.uniform(0, 1)
    rays = random.uniform(20, 34, (6, 1)) * np.c_[np.cos(turns), np.sin(turns)]
    corners = (random.uniform(50, (270, 190)) + rays).astype(np.int32)
    if not empty:
        cv2.fillPoly(pixels, [corners], (10, 120, 250), cv2.LINE_AA)
    return pixels, cv2.boundingRect(corners)


def cart(seed):
    """A member of a synthetic category, with its own height, colour and wheels."""
    random, pixels = np.random.default_rng(seed), clutter(seed)[:48, :64] // 3 + 80
    top, colour = int(random.integers(8, 16)), random.integers(170, 256, 3).tolist()
    cv2.rectangle(pixels, (6, top), (58, 32), colour, cv2.FILLED)
    for x in (17, 47):
        cv2.circle(pixels, (x, 35), int(random.integers(6, 9)), (15, 15, 15), cv2.FILLED)
    return pixels


def centre_of(box):
    return box[0] + box[2] / 2, box[1] + box[3] / 2


def lump():
    """The vertices, in metres, and the triangles of a closed shape with no symmetry."""
    polar, around = np.meshgrid(np.linspace(0, np.pi, 50), np.linspace(0, 2 * np.pi, 80))
    rays = np.stack([np.sin(polar) * np.cos(around), np.sin(polar) * np.sin(around), np.cos(polar)])
    rays = rays.reshape(3, -1).T
    knobs = np.random.default_rng(3).normal(size=(12, 3))
    knobs /= np.linalg.norm(knobs, axis=1, keepdims=True)
    radius = 0.04 + 0.02 * np.exp(14 * (rays @ knobs.T - 1)).sum(1)
    corner = np.arange(80 * 50).reshape(80, 50)[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack([np.add(corner, [0, 1, 50]), np.add(corner, [1, 51, 50])])
    return rays * radius[:, None] * [1.3, 1, 0.8], triangles


INTRINSICS = (300.0, 300.0, 80.0, 60.0)


def depth_of(points):
    """In millimetres, in front of a wall."""
    depth = np.full((120, 160), 800.0)
    columns, rows = np.rint(points[:, :2] / points[:, 2:] * 300 + INTRINSICS[2:]).astype(int).T
    np.minimum.at(depth, (rows, columns), points[:, 2] * 1000)
    return depth.round().astype(np.uint16)


def write_ply(path, vertices, triangles=()):
    lines = ["ply", "format ascii 1.0", f"element vertex {len(vertices)}"]
    lines += [f"property float {axis}" for axis in "xyz"]
    if len(triangles):
        lines += [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
    lines += ["end_header", *(" ".join(f"{n:.6f}" for n in row) for row in vertices)]
    lines += [" ".join(map(str, [len(row), *row])) for row in triangles]
    path.write_text("\n".join(lines) + "\n")
    return path
