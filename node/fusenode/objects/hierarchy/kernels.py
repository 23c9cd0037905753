"""The compiled message passing. Weights are log likelihood ratios of object against clutter."""

import math
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.compilation import f32, kernel, u32
from fusenode.objects.hierarchy.network import APPEARANCE_SIZE, NetworkTables
from fusenode.objects.hierarchy.parameters import INFERENCE

DIRECTIONS = 16
MAX_POINTS = 1 << 22  # more than any scene has


class IndexedScene(NamedTuple):
    """The observations (y in the paper), indexed by position."""

    points: Floats  # (n, 6): positions and normals, in network units
    appearance: Floats  # (scales, n, APPEARANCE_SIZE)
    scales: Floats  # at which the appearance was measured
    crowding: Floats  # (n,): the log of how much likelier a chance match is at each point
    # A grid that wraps around. A cell holds 0, or else 1 + the nearest point's index, modulo
    # MAX_POINTS. For pictures, the third axis is the direction of the normal.
    nearest: Ints
    cell: float
    planar: bool
    rarity: Floats  # (vertices,): -log of the probability that clutter matches a primitive


@kernel
def _cell_of(
    x: float, y: float, z: float, nx: float, ny: float, cell: float, planar: bool
) -> tuple[int, int, int]:
    if planar:
        quarter = ny / (abs(nx) + abs(ny) + f32(1e-9))  # monotonic in the angle; avoids atan2
        third = int((f32(4) + quarter if nx >= 0 else f32(2) - quarter) * f32(DIRECTIONS / 4))
    else:
        third = math.floor(z / cell)
    return math.floor(y / cell), math.floor(x / cell), third


@kernel
def index_points(points: Floats, offsets: Ints, cell: float, planar: bool, nearest: Ints) -> None:
    """Writes each point's index into the cells around it. Later `offsets` take precedence."""
    rows, columns, depth = nearest.shape
    for n in range(len(points)):
        p = points[n]
        a, b, c = _cell_of(p[0], p[1], p[2], p[3], p[4], cell, planar)
        for o in range(len(offsets)):
            cells = nearest[u32((a + offsets[o, 0]) & (rows - 1))]
            line = cells[u32((b + offsets[o, 1]) & (columns - 1))]
            for step in range(-1 if planar else 0, 2 if planar else 1):
                at = u32((c + offsets[o, 2] + step) & (depth - 1))
                line[at] = max(line[at], o * MAX_POINTS + n + 1)


@kernel
def _rotate(pose: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    w, i, j, k = pose[3], pose[4], pose[5], pose[6]
    square, along, w2 = w * w - i * i - j * j - k * k, f32(2) * (i * x + j * y + k * z), w + w
    return (
        square * x + along * i + w2 * (j * z - k * y),
        square * y + along * j + w2 * (k * x - i * z),
        square * z + along * k + w2 * (i * y - j * x),
    )


@kernel
def _multiply_quaternions(
    a: float, b: float, c: float, d: float, inner: Floats, out: Floats
) -> None:
    w, i, j, k = inner[3], inner[4], inner[5], inner[6]
    out[3], out[4] = a * w - b * i - c * j - d * k, a * i + b * w + c * k - d * j
    out[5], out[6] = a * j - b * k + c * w + d * i, a * k + b * j - c * i + d * w


@kernel
def _compose(outer: Floats, inner: Floats, out: Floats) -> None:
    x, y, z = _rotate(outer, inner[0], inner[1], inner[2])
    out[0], out[1], out[2] = outer[0] + x, outer[1] + y, outer[2] + z
    _multiply_quaternions(outer[3], outer[4], outer[5], outer[6], inner, out)


@kernel
def _log_likelihood(
    net: NetworkTables, scene: IndexedScene, vertex: int, pose: Floats, fitting: bool, work: Floats
) -> float:
    """Returns the sum of log phi over the primitives of `vertex`, placed according to `pose`.

    With the nearest observation, each primitive's observation potential is

        log phi = max(missing, rarity - crowding - |appearance error| - geometric error^2 / 2).

    If `fitting`, `work` receives the normal equations for the errors across the edge or surface.
    Their unknowns are (x, y, rotation about z, log scale, z, rotation about x, rotation about y).
    """
    scale = pose[3] ** 2 + pose[4] ** 2 + pose[5] ** 2 + pose[6] ** 2
    level = 0
    while (
        level + 1 < len(scene.scales) and scale**2 > scene.scales[level] * scene.scales[level + 1]
    ):
        level += 1
    xx, yx, zx = _rotate(pose, f32(1), f32(0), f32(0))
    xy, yy, zy = _rotate(pose, f32(0), f32(1), f32(0))
    xz, yz, zz = _rotate(pose, f32(0), f32(0), f32(1))
    rows, columns, depth = scene.nearest.shape
    if fitting:
        for row in range(7):
            for column in range(8):
                work[row, column] = 0
    total = f32(0)
    appearance = scene.appearance[level]
    for n in range(u32(net.leaf_start[vertex]), u32(net.leaf_start[vertex + 1])):
        p = net.leaf_point[n]
        rx, ry = xx * p[0] + xy * p[1] + xz * p[2], yx * p[0] + yy * p[1] + yz * p[2]
        rz = zx * p[0] + zy * p[1] + zz * p[2]
        nx, ny = xx * p[3] + xy * p[4] + xz * p[5], yx * p[3] + yy * p[4] + yz * p[5]
        x, y, z = pose[0] + rx, pose[1] + ry, pose[2] + rz
        a, b, c = _cell_of(x, y, z, nx, ny, scene.cell, scene.planar)
        m = scene.nearest[u32(a & (rows - 1)), u32(b & (columns - 1)), u32(c & (depth - 1))]
        total += f32(INFERENCE.missing)
        if not m:
            continue
        match, primitive = u32((m & (MAX_POINTS - 1)) - 1), u32(net.leaf[n])
        q, seen, wanted = scene.points[match], appearance[match], net.appearance[primitive]
        dx, dy, dz = q[0] - x, q[1] - y, q[2] - z
        across = dx * q[3] + dy * q[4] + dz * q[5]
        cosine = (nx * q[3] + ny * q[4] + (zx * p[3] + zy * p[4] + zz * p[5]) * q[5]) / scale
        appearance_error = f32(0)
        for d in range(APPEARANCE_SIZE):
            appearance_error += (seen[d] - wanted[d]) * (seen[d] - wanted[d])
        gain = (
            scene.rarity[primitive]
            - scene.crowding[match]
            - math.sqrt(appearance_error)
            - across * across * f32(0.5 / INFERENCE.across_sigma**2)
            - (dx * dx + dy * dy + dz * dz) * f32(0.5 / INFERENCE.along_sigma**2)
            - (f32(1) - cosine) * f32(1 / INFERENCE.normal_sigma**2)
            - f32(INFERENCE.missing)
        )
        total += max(gain, f32(0))
        weight = min(gain + across * across * f32(0.4 / INFERENCE.across_sigma**2), f32(4))
        if fitting and weight > 0:
            weight *= f32(0.25 / INFERENCE.across_sigma**2)
            j = work[7]
            j[0], j[1], j[2] = q[3], q[4], rx * q[4] - ry * q[3]
            j[3], j[4] = rx * q[3] + ry * q[4] + rz * q[5], q[5]
            j[5], j[6], j[7] = ry * q[5] - rz * q[4], rz * q[3] - rx * q[5], across
            for row in range(4 if scene.planar else 7):
                factor = weight * j[row]
                for column in range(8):
                    work[row, column] += factor * j[column]
    return float(total)


@kernel
def _gauss_newton_step(
    pose: Floats, spread: float, slack: float, planar: bool, work: Floats
) -> float:
    """Solves the normal equations in `work`, with a Gaussian prior on the step, and moves `pose`.

    Returns -log of the prior at the new pose. `slack` multiplies the prior's standard deviations.
    """
    count = 4 if planar else 7
    precision, step = work[8], work[7]
    precision[0] = precision[1] = precision[4] = 1 / (slack * spread) ** 2
    precision[2] = precision[5] = precision[6] = 1 / (slack * INFERENCE.rotation_sigma) ** 2
    precision[3] = 1 / (slack * INFERENCE.scale_sigma) ** 2 if planar else 1e15
    for row in range(count):
        work[row, row] += precision[row]
    for row in range(count):
        for below in range(row + 1, count):
            factor = work[below, row] / work[row, row]
            for column in range(8):
                work[below, column] -= factor * work[row, column]
    cost = 0.0
    step[4] = step[5] = step[6] = 0
    for row in range(count - 1, -1, -1):
        rest = work[row, 7]
        for column in range(row + 1, count):
            rest -= work[row, column] * step[column]
        step[row] = rest / work[row, row]
        cost += 0.5 * precision[row] * step[row] ** 2
    pose[0], pose[1], pose[2] = pose[0] + step[0], pose[1] + step[1], pose[2] + step[4]
    i, j, k = step[5] / 2, step[6] / 2, step[2] / 2
    w = math.sqrt(max(1 + step[3], 0.5) / (1 + i * i + j * j + k * k))
    _multiply_quaternions(f32(w), f32(w * i), f32(w * j), f32(w * k), pose, pose)
    return cost


@kernel
def propose(
    net: NetworkTables, vertex: Ints, pose: Floats, parents: Ints, parent_poses: Floats
) -> None:
    """Upward messages: each particle becomes one of each of its vertex's parents."""
    count = 0
    for n in range(len(vertex)):
        for link in range(net.parent_start[vertex[n]], net.parent_start[vertex[n] + 1]):
            parents[count] = net.parent[link]
            _compose(pose[n], net.parent_pose[link], parent_poses[count])
            count += 1


@kernel
def weigh(
    net: NetworkTables,
    scene: IndexedScene,
    vertex: Ints,
    pose: Floats,
    steps: int,
    weight: Floats,
    work: Floats,
) -> None:
    """Weighs each particle by its primitives, and moves it by `steps` Gauss-Newton steps."""
    for n in range(len(vertex)):
        for _ in range(max(steps, 1)):
            weight[n] = _log_likelihood(net, scene, vertex[n], pose[n], steps > 0, work)
            if steps:
                _gauss_newton_step(
                    pose[n], net.spread[vertex[n]], INFERENCE.search_slack, scene.planar, work
                )


@kernel
def evaluate_parts(
    net: NetworkTables,
    scene: IndexedScene,
    vertex: Ints,
    pose: Floats,
    view_poses: Floats,
    out: Floats,
    work: Floats,
) -> None:
    """Fills `out` (views, parts) with each part's evidence under each of the `view_poses`."""
    for part in range(len(vertex)):
        for n in range(len(view_poses)):
            _compose(view_poses[n], pose[part], work[8])
            out[n, part] = _log_likelihood(net, scene, vertex[part], work[8], n < 0, work)


@kernel
def sweep_tree(
    net: NetworkTables,
    scene: IndexedScene,
    top: int,
    pose: Floats,
    tree: Ints,
    tree_pose: Floats,
    belief: Floats,
    work: Floats,
) -> int:
    """Sweeps down from a top particle and up again. Returns the number of vertices visited.

    On the way down, each part starts where its parent predicts it. If there is evidence for it, it
    moves to its own mode. On the way up, it sends max(hidden, its evidence + log psi). `tree`
    receives each part's vertex and its parent's row, and `belief` its evidence and -log psi.
    """
    tree[0, 0], tree[0, 1], belief[0, 0], belief[0, 1] = top, 0, 0, 0
    for d in range(7):
        tree_pose[0, d] = pose[d]
    row, size = 0, 1
    while row < size:
        vertex = tree[row, 0]
        if net.layer[vertex] <= INFERENCE.part_layer:
            belief[row, 0] = _log_likelihood(net, scene, vertex, tree_pose[row], row < 0, work)
        else:
            for link in range(net.child_start[vertex], net.child_start[vertex + 1]):
                child, place = net.child[link], tree_pose[size]
                tree[size, 0], tree[size, 1], belief[size, 0], belief[size, 1] = child, row, 0, 0
                _compose(tree_pose[row], net.child_pose[link], place)
                if _log_likelihood(net, scene, child, place, row >= 0, work) > 0:
                    belief[size, 1] = _gauss_newton_step(
                        place, net.spread[vertex], 1.0, scene.planar, work
                    )
                size += 1
        row += 1
    for row in range(size - 1, 0, -1):
        belief[tree[row, 1], 0] += max(belief[row, 0] - belief[row, 1], INFERENCE.hidden)
    return size


@kernel
def prune(
    vertex: Ints,
    pose: Floats,
    order: Ints,
    step: float,
    quota: int,
    seen_modes: Ints,
    region_counts: Ints,
    kept: Ints,
) -> int:
    """Fills `kept` in the given `order`, with one particle per mode and `quota` per region."""
    count = 0
    for n in order:
        p = pose[n]
        mode, region = np.int64(vertex[n]), np.int64(0)
        sign = 6.0 if p[3] >= 0 else -6.0
        for d in range(3):
            mode = mode * 1000003 + math.floor(p[d] / step)
            region = region * 73 + math.floor(p[d] / INFERENCE.region_side)
        for d in range(3, 7):
            mode = mode * 1000003 + math.floor(p[d] * sign + 0.5)
        slot, region = (mode ^ (mode >> 29)) % len(seen_modes), region & (len(region_counts) - 1)
        if seen_modes[slot] != mode and region_counts[region] < quota:
            seen_modes[slot] = mode
            region_counts[region] += 1
            kept[count] = n
            count += 1
            if count == len(kept):
                break
    return count
