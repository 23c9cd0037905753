"""Recognition and viewpoint on COIL; detection in clutter against SIFT; and two ablations."""

import time

import cv2
import numpy as np
from measure import timed
from objects_data import cluttered, coil, is_hit, roads
from objects_sift import SiftBaseline

from fusenode.objects import ObjectFinder, ObjectModel, train_objects
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.propagation import Particles
from fusenode.objects.search.evidence import PictureEvidence
from fusenode.recognizers.objects.evaluation import view_error

SCENES = 100
SYMMETRIC = {"coil-100": {"obj2", "obj35"}, "coil-20": {"obj15", "obj17"}}


def recognition(name):
    model = train_objects(coil(name, "train"))
    finder, examples = ObjectFinder(model), coil(name, "test")
    best = [(next(iter(finder.find(each.pixels)), None), each) for each in examples]
    hits = [(found, each) for found, each in best if found and found.label == each.label]
    errors = [view_error(*hit) for hit in hits if hit[1].label not in SYMMETRIC[name]]
    print(f"{name}: {len(hits)} of {len(examples)}, median view error {np.median(errors):.1f} deg")
    return model


def hidden_part_errors(finder, found, scene):
    """Against where the parts are with the object uncovered, as shares of its size."""
    whole = [each for each in finder.find(scene.uncovered) if each.label == found.label]
    for each in whole[:1]:
        beliefs = finder.observe(scene.uncovered)
        tops = finder.model.particles_at(
            np.full(2, found.view), np.array([each.view_pose, found.view_pose])
        )
        for truth in finder.interpret(beliefs, finder.converge(beliefs, tops, 6))[:1]:
            for part, true in zip(found.parts, truth.parts, strict=True):
                column, row = np.clip(true.position, 0, (639, 479)).astype(int)
                if scene.hidden[row, column]:
                    error = np.linalg.norm(np.subtract(part.position, true.position))
                    yield error / max(scene.box[2:]), part.seen


def clutter(model, scenes):
    finder, sift = ObjectFinder(model), SiftBaseline(coil("coil-100", "train"))
    hits, times_s, parts = np.zeros(2), [], []
    for scene in scenes:
        found, ours_s = timed(finder.find, scene.pixels)
        matched, theirs_s = timed(sift.find, scene.pixels)
        times_s.append((ours_s, theirs_s))
        hit = bool(found) and is_hit(found[0].label, found[0].box, scene)
        hits += hit, bool(matched) and is_hit(*matched, scene)
        parts += hidden_part_errors(finder, found[0], scene) if hit else ()
    for name, count, ms in zip(("network", "SIFT"), hits, np.median(times_s, 0) * 1e3, strict=True):
        print(f"clutter, {name}: {count:.0f} of {len(scenes)} hit, {ms:.0f} ms a frame")
    errors, seen = np.transpose(parts)
    print(
        f"hidden parts: median error {np.median(errors):.1%}, {1 - seen.mean():.0%} marked inferred"
    )
    empty = [view for road in roads() for view in (road, np.ascontiguousarray(road[:, ::-1]))]
    false = sum(bool(finder.find(each)) for each in empty)
    print(f"object-free scenes with a detection: {false} of {len(empty)}")


def flattened(model):
    """Makes each view's primitives direct children of its top vertex, in the same places."""
    network, tables = model.network, model.network.tables
    tops = np.unique(model.tops)
    rows = [np.arange(*tables.leaf_start[top : top + 2]) for top in tops]
    links = np.c_[tops.repeat(list(map(len, rows))), tables.leaf[np.hstack(rows)]]
    flat = network.arrays() | {
        "layer": np.minimum(network.layer, 1),
        "link": links.astype(np.int32),
        "link_pose": poses.facing(tables.leaf_point[np.hstack(rows)]),
    }
    return ObjectModel(
        True, 1, MarkovNetwork(**flat), model.views, model.tops, model.top_poses, model.palettes
    )


class FlatEvidence(PictureEvidence):
    """Weighing a whole view costs 64 pairs, so fewer proposals fit in the same time."""

    def proposals(self, particles):
        parents = super().proposals(particles)
        return parents.take(np.random.default_rng(0).permutation(len(parents.vertex))[:6000])


class UpwardEvidence(PictureEvidence):
    """Sends no downward messages, so a parent has only what its children send up."""

    def upward(self, particles, tops, budget, allowed=None):
        self.weigh(particles, steps=0)
        for layer in range(1, self.network.depth):
            counts = np.diff(self.network.tables.parent_start)[particles.vertex]
            parents, sent = self.proposals(particles), particles.weight.repeat(counts)
            turn = np.rint(poses.angle_of(parents.pose) / 0.5)
            place = np.rint(parents.pose[:, :2] / (4 + 3 * layer))
            mode = np.c_[parents.vertex, place, turn] @ [1e9, 1e6, 1e3, 1]
            child = particles.vertex.repeat(counts) + 1e5 * np.unique(mode, return_inverse=True)[1]
            order = np.argsort(-sent)
            best = order[np.unique(child[order], return_index=True)[1]]  # each child's, to a mode
            _, first, member = np.unique(mode[best], return_index=True, return_inverse=True)
            parents = parents.take(best[first])
            parents.weight[:] = np.bincount(member, sent[best].clip(0))
            particles = parents.take(np.argsort(-parents.weight)[: budget.particles])
        return particles

    def converge(self, tops, count, iterations):
        return Particles(*(column[:1] for column in tops))


def ablations(model, scenes):
    """With half the threshold, so that only the messages differ."""
    for name, variant, kind in (
        ("whole network", model, PictureEvidence),
        ("two layers", flattened(model), FlatEvidence),
        ("no downward messages", model, UpwardEvidence),
    ):
        finder, hits = ObjectFinder(variant), 0
        start_s = time.process_time()
        for scene in scenes:
            beliefs = kind(variant, scene.pixels, finder.scales, finder.limits)
            found = finder.interpret(beliefs, finder.search(beliefs))
            hits += bool(found) and is_hit(found[0].label, found[0].box, scene)
        ms = (time.process_time() - start_s) * 1e3 / len(scenes)
        print(f"{name}: {hits} of {len(scenes)} hit, {ms:.0f} ms a frame")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    recognition("coil-20")
    model = recognition("coil-100")
    print(*model.layers(), sep="\n")
    scenes = list(cluttered(coil("coil-100", "test"), roads(), SCENES, seed=2008))
    clutter(model, scenes)
    ablations(model, scenes)
