"""A network, and the names of its top vertices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError
from fusenode.core.models import Loss, damaged_model, listed, load_model, save_model
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.colours import CODES
from fusenode.objects.hierarchy.learning import Exposure, learn
from fusenode.objects.hierarchy.network import Network
from fusenode.objects.hierarchy.propagation import Particles
from fusenode.objects.hough_forest.patches import Patches
from fusenode.objects.part_templates.templates import Kind

KIND, _VERSION = "objects", 2


class View(NamedTuple):
    """What is known of an exposure. Its origin is the object's centre."""

    label: str
    outline: list[list[float]]  # the corners of its convex hull, in network units
    view_deg: float | None = None
    variety: float = 1.0  # how many independent primitives its own are worth
    spots: list[list[list[float]]] | None = None  # where its colours should be, and should not
    framed: bool = False  # taught from a whole frame, which gave patches too
    origin: list[float] | None = None  # of a shape: its centre in its file's frame, in metres


@dataclass(frozen=True, eq=False)
class ObjectModel:
    planar: bool  # taught from pictures, and not from shapes
    unit: float  # one network unit, in pixels or in metres
    network: Network = field(default_factory=Network.empty)
    views: tuple[View, ...] = ()
    tops: Ints = field(default_factory=lambda: np.zeros(0, np.int32))  # each view's vertex
    top_poses: Floats = field(default_factory=lambda: np.zeros((0, 7), np.float32))
    palettes: Floats = field(default_factory=lambda: np.zeros((0, CODES), np.float32))  # by label
    thresholds: dict[str, float] = field(default_factory=dict)  # by label, from backgrounds
    kinds: dict[str, Kind] = field(default_factory=dict)
    patches: tuple[Patches, ...] = ()  # from each teaching that had whole frames
    # By label, a digest of each picture or shape that was taught. They tell what saving another
    # model in this one's place would lose. An empty one stands for a view of unknown origin.
    examples: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(view.label for view in self.views))

    @cached_property
    def label_numbers(self) -> Ints:
        """Each view's."""
        return np.array([self.labels.index(view.label) for view in self.views])

    @cached_property
    def spots(self) -> Floats:
        return np.array([view.spots for view in self.views], np.float32)

    @cached_property
    def sides(self) -> Floats:
        """Of a square as large as each view's box."""
        return np.sqrt([np.ptp(view.outline, axis=0).prod() for view in self.views])

    @cached_property
    def view_poses(self) -> Floats:
        """Each view's frame, seen from its top vertex."""
        return poses.invert(self.top_poses)

    @cached_property
    def view_at(self) -> dict[int, int]:
        return {vertex: view for view, vertex in enumerate(self.tops.tolist())}

    def views_of(self, label: str) -> Ints:
        return np.flatnonzero(self.label_numbers == self.labels.index(label))

    def serving(self, label: str | None) -> np.ndarray | None:
        """Which vertices lie beneath a label's views; None, for no label, stands for all."""
        if label is None:
            return None
        if label not in self.labels:
            raise InputError(f"{label!r:.60} is unknown; expect one of {', '.join(self.labels)}")
        return self.network.beneath(self.tops[self.views_of(label)])

    def frames_of(self, tops: Particles) -> tuple[Ints, Floats]:
        """Each top particle's view, and where it puts that view."""
        views = np.array([self.view_at[vertex] for vertex in tops.vertex.tolist()], int)
        return views, poses.compose(tops.pose, self.view_poses[views])

    def particles_at(self, views: Ints, frames: Floats) -> Particles:
        return Particles.at(self.tops[views], poses.compose(frames, self.top_poses[views]))

    def taught(self, exposures: list[Exposure], views: list[View]) -> "ObjectModel":
        network, tops, top_poses = learn(self.network, exposures)
        return replace(
            self,
            network=network,
            views=(*self.views, *views),
            tops=np.concatenate([self.tops, tops]),
            top_poses=np.concatenate([self.top_poses, top_poses]),
        )

    def noting(self, examples: Iterable[tuple[str, str]]) -> "ObjectModel":
        """With these labels and digests added to its `examples`."""
        noted = {label: list(digests) for label, digests in self.examples.items()}
        for label, digest in examples:
            noted.setdefault(label, []).append(digest)
        return replace(self, examples=noted)

    def layers(self) -> list[dict[str, int]]:
        """Each layer's vertices, and how many serve several views and several objects."""
        network = self.network
        by_views = sum(network.beneath(top).astype(int) for top in self.tops[:, None])
        by_labels = sum(
            network.beneath(self.tops[self.views_of(label)]).astype(int) for label in self.labels
        )
        return [
            {
                "vertices": int(within.sum()),
                "shared_by_views": int((within & (by_views > 1)).sum()),
                "shared_by_objects": int((within & (by_labels > 1)).sum()),
            }
            for within in network.layer == np.arange(network.depth)[:, None]
        ]

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Only with `overwrite` does it replace another kind of model, or drop an example."""
        settings: dict[str, Any] = {
            "planar": self.planar,
            "unit": self.unit,
            "thresholds": self.thresholds,
            "patches": len(self.patches),
            "views": [view._asdict() for view in self.views],
        }
        if any(map(any, self.examples.values())):
            settings["examples"] = self.examples
        arrays = self.network.arrays() | {"tops": self.tops, "top_poses": self.top_poses}
        arrays["palettes"] = self.palettes
        for label, kind in self.kinds.items():
            number = self.labels.index(label)
            arrays |= {f"kind{number}.{name}": array for name, array in kind._asdict().items()}
        for number, patches in enumerate(self.patches):
            arrays |= {f"patches{number}.{name}": each for name, each in patches._asdict().items()}
        loss = loss_of_examples(self.examples)
        save_model(path, KIND, _VERSION, settings, arrays, loss, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path) -> "ObjectModel":
        settings, arrays = load_model(path, KIND, _VERSION)
        try:
            tops, top_poses = arrays.pop("tops"), arrays.pop("top_poses")
            palettes = arrays.pop("palettes")
            views = tuple(View(**view) for view in settings["views"])
            kinds = {
                label: Kind(*(arrays.pop(f"kind{number}.{name}") for name in Kind._fields))
                for number, label in enumerate(dict.fromkeys(view.label for view in views))
                if f"kind{number}.vertex" in arrays
            }
            patches = tuple(
                Patches(*(arrays.pop(f"patches{number}.{name}") for name in Patches._fields))
                for number in range(settings["patches"])
            )
            for each in patches:
                each.check(len(palettes))
            if len(views) != len(tops) or not settings["unit"] > 0:
                raise ValueError
            network, thresholds = Network(**arrays), dict(settings["thresholds"])
            planar, unit = bool(settings["planar"]), float(settings["unit"])
            network.check(np.concatenate([tops, *(kind.vertex for kind in kinds.values())]))
            parts = network, views, tops, top_poses, palettes, thresholds, kinds, patches
            return cls(planar, unit, *parts, _examples_in(settings))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise damaged_model(path) from None


def loss_of_examples(kept: Mapping[str, Sequence[str]]) -> Loss:
    """`kept` is as `ObjectModel.examples`. Views of unknown origin can only be counted."""

    def is_kept(label: str, digests: Sequence[str]) -> bool:
        known = set(filter(None, digests))
        return known <= set(kept[label]) and len(known) + digests.count("") <= len(kept[label])

    def loss(settings: dict[str, Any]) -> str:
        stored = _examples_in(settings)
        if labels := listed("object", stored.keys() - kept.keys()):
            return labels
        labels = listed("object", (each for each in stored if not is_kept(each, stored[each])))
        return labels and f"other examples of {labels}"

    return loss


def _examples_in(settings: dict[str, Any]) -> dict[str, list[str]]:
    examples: dict[str, list[str]] = {}
    for view in settings["views"]:
        examples.setdefault(view["label"], []).append("")
    return examples | {k: list(map(str, v)) for k, v in settings.get("examples", {}).items()}
