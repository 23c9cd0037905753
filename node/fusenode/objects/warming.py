"""Compiles or loads all kernels at start-up, so that the first picture is not delayed."""

import numpy as np

from fusenode.jit import announce_compilation
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.edges import observe_picture
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.observations import scene_with_rarity
from fusenode.objects.hierarchy.parameters import Budget
from fusenode.objects.hierarchy.propagation import Propagation
from fusenode.objects.hough_forest.features import cell_features
from fusenode.objects.hough_forest.trees import REACH, grow


def warm_up() -> None:
    """Runs each kernel on noise, with a network of one primitive and one compound."""
    random = np.random.default_rng(0)
    pixels = random.integers(0, 256, (16, 16), np.uint8)
    links = {"link": np.array([[1, 0]] * 2), "link_pose": np.tile(poses.IDENTITY, (2, 1))}
    network = MarkovNetwork.empty().extended(1).extended(1, layer=1, spread=1, **links)
    with announce_compilation("object"):
        seen, _ = observe_picture(pixels, np.ones(1, np.float32))
        beliefs = Propagation(network, scene_with_rarity(network, seen))
        tops = beliefs.infer(np.array([1]), Budget(), np.arange(len(seen.points)))
        beliefs.sweep(tops)
        beliefs.part_evidence(tops, tops.pose)
        cells = cell_features(pixels)
        corner = np.array([REACH * cells.shape[1] + REACH])
        grow(cells, corner, np.zeros((1, 2), int), random).leaves(cells, corner)
