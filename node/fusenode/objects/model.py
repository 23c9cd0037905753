"""The object model, and how it is saved and loaded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError
from fusenode.core.models import (
    Loss,
    damaged_model,
    describe_names,
    load_model,
    model_settings,
    save_model,
)
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.colours import CODES
from fusenode.objects.hierarchy.learning import learn
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.observations import PointSet
from fusenode.objects.hierarchy.propagation import Particles
from fusenode.objects.hough_forest.forest import HoughForest
from fusenode.objects.part_templates.templates import CategoryTemplate
from fusenode.objects.patches.backbone import Backbone
from fusenode.objects.patches.voter import Role, Voter

KIND = "objects"
_VERSION, _VERSION_WITH_VOTERS = 2, 3


class TaughtView(NamedTuple):
    """One taught picture or shape. Its origin is the object's centre.

    The field names are keys in the stored model.
    """

    label: str
    outline: list[list[float]]  # the corners of its convex hull, in network units
    view_deg: float | None = None
    variety: float = 1.0  # the effective number of independent primitives
    # Where colours are sampled: on the object, and around it.
    spots: list[list[list[float]]] | None = None
    framed: bool = False  # whether a Hough forest was trained for its label too
    origin: list[float] | None = None  # a shape's centre in its file's coordinates, in metres


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """Everything that was learned about a set of objects. It never changes.

    Make one with `train_objects`, `train_shapes` or `ObjectModel.load`.

    Attributes:
        planar: True if it was taught from pictures, and False if from 3D shapes.
        unit: The length of one network unit, in pixels for pictures and in metres for shapes.
        network: The hierarchical Markov network, which all objects share.
        views: The taught pictures or shapes.
        tops: The top vertex of each view.
        top_poses: The pose of each top vertex in its view's coordinates, as (views, 7).
        palettes: A colour histogram for each label.
        thresholds: For each label, the threshold that pictures without the objects gave.
        category_templates: The template of each label that was learned as a category.
        hough_forests: One forest for each training run that had whole frames with boxes.
        examples: For each label, a digest of each taught picture or shape. `save` compares them to
            avoid losing examples. A digest is empty if the source is unknown.
        backbone: The pretrained network that describes patches, if it was taught with one.
        voters: What those patches vote for. Labels with a voter need no template and no forest.
    """

    planar: bool
    unit: float
    network: MarkovNetwork = field(default_factory=MarkovNetwork.empty)
    views: tuple[TaughtView, ...] = ()
    tops: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    top_poses: Floats = field(default_factory=lambda: np.zeros((0, 7), np.float32))
    palettes: Floats = field(default_factory=lambda: np.zeros((0, CODES), np.float32))
    thresholds: dict[str, float] = field(default_factory=dict)
    category_templates: dict[str, CategoryTemplate] = field(default_factory=dict)
    hough_forests: tuple[HoughForest, ...] = ()
    examples: dict[str, list[str]] = field(default_factory=dict)
    backbone: Backbone | None = None
    voters: tuple[Voter, ...] = ()

    @cached_property
    def labels(self) -> list[str]:
        """The names of the known objects."""
        return list(dict.fromkeys(view.label for view in self.views))

    @cached_property
    def label_numbers(self) -> Ints:
        """For each view, the index of its label in `labels`."""
        return np.array([self.labels.index(view.label) for view in self.views])

    @cached_property
    def spots(self) -> Floats:
        """Each view's colour sample points, as (views, 2, points, 2) in network units."""
        return np.array([view.spots for view in self.views], np.float32)

    @cached_property
    def sides(self) -> Floats:
        """For each view, the side of a square with its box's area, in network units."""
        return np.sqrt([np.ptp(view.outline, axis=0).prod() for view in self.views])

    @cached_property
    def view_poses_in_top(self) -> Floats:
        """Each view's pose in the coordinates of its top vertex."""
        return poses.invert(self.top_poses)

    @cached_property
    def view_of_top(self) -> dict[int, int]:
        """Maps a top vertex to the index of its view."""
        return {vertex: view for view, vertex in enumerate(self.tops.tolist())}

    @cached_property
    def voter_of_view(self) -> dict[int, Voter]:
        """Maps the index of a view to its voter, if it has one."""
        return {view: voter for voter in self.voters for view in voter.views.tolist()}

    @cached_property
    def _roles(self) -> dict[int, Role]:
        labels = self.label_numbers
        return {view: voter.role_of(labels[view]) for view, voter in self.voter_of_view.items()}

    def role_of(self, view: int) -> Role | None:
        """Returns how the view's voter finds it, or None if it has no voter."""
        return self._roles.get(view)

    def has_peaks(self, view: int) -> bool:
        """Says whether a Hough forest or a voter searches whole pictures for the view's label."""
        return self.views[view].framed or self.role_of(view) in (Role.FRAMED, Role.CATEGORY)

    def views_of(self, label: str) -> Ints:
        """Returns the indices of a known label's views."""
        return np.flatnonzero(self.label_numbers == self.labels.index(label))

    def vertices_for(self, label: str | None) -> np.ndarray | None:
        """Returns a mask of the vertices that a label uses, or None (all) if `label` is None.

        Raises:
            InputError: The label is unknown.
        """
        if label is None:
            return None
        if label not in self.labels:
            raise InputError(f"{label!r:.60} is unknown; expect one of {', '.join(self.labels)}")
        return self.network.descendants(self.tops[self.views_of(label)])

    def view_poses_of(self, tops: Particles) -> tuple[Ints, Floats]:
        """Returns each top particle's view, and the pose that it implies for that view."""
        views = np.array([self.view_of_top[vertex] for vertex in tops.vertex.tolist()], int)
        return views, poses.compose(tops.pose, self.view_poses_in_top[views])

    def particles_at(self, views: Ints, view_poses: Floats) -> Particles:
        """Returns the top particles that put the `views` at the `view_poses`."""
        return Particles.at(self.tops[views], poses.compose(view_poses, self.top_poses[views]))

    def with_views(self, point_sets: list[PointSet], views: list[TaughtView]) -> "ObjectModel":
        """Returns a model that has also learned these views, each from its point set."""
        network, tops, top_poses = learn(self.network, point_sets)
        return replace(
            self,
            network=network,
            views=(*self.views, *views),
            tops=np.concatenate([self.tops, tops]),
            top_poses=np.concatenate([self.top_poses, top_poses]),
        )

    def with_example_digests(self, examples: Iterable[tuple[str, str]]) -> "ObjectModel":
        """Returns a model with these (label, digest) pairs added to its `examples`."""
        merged = {label: list(digests) for label, digests in self.examples.items()}
        for label, digest in examples:
            merged.setdefault(label, []).append(digest)
        return replace(self, examples=merged)

    def layers(self) -> list[dict[str, int]]:
        """Counts each layer's vertices, and those that several views or objects share."""
        network = self.network
        by_views = sum(network.descendants(top).astype(int) for top in self.tops[:, None])
        by_labels = sum(
            network.descendants(self.tops[self.views_of(label)]).astype(int)
            for label in self.labels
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
        """Writes the model to a folder.

        Args:
            path: The folder.
            overwrite: Whether to replace a model of another kind, or one that was taught examples
                which this one lacks.

        Raises:
            InputError: Saving would lose something, and `overwrite` is False.
        """
        settings: dict[str, Any] = {
            "planar": self.planar,
            "unit": self.unit,
            "thresholds": self.thresholds,
            "patches": len(self.hough_forests),
            "views": [view._asdict() for view in self.views],
        }
        if any(map(any, self.examples.values())):
            settings["examples"] = self.examples
        arrays = self.network.arrays() | {"tops": self.tops, "top_poses": self.top_poses}
        arrays["palettes"] = self.palettes
        # On disk, a category template is called "kind" and a Hough forest "patches".
        for label, template in self.category_templates.items():
            number = self.labels.index(label)
            arrays |= {f"kind{number}.{name}": array for name, array in template._asdict().items()}
        for number, forest in enumerate(self.hough_forests):
            arrays |= {f"patches{number}.{name}": each for name, each in forest._asdict().items()}
        if self.backbone:
            settings["voters"] = len(self.voters)
            arrays["backbone"] = np.frombuffer(self.backbone.graph, np.uint8)
        for number, voter in enumerate(self.voters):
            arrays |= {f"voter{number}.{name}": each for name, each in voter.arrays().items()}
        loss = loss_of_examples(self.examples)
        save_model(path, KIND, _version_of(settings), settings, arrays, loss, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path) -> "ObjectModel":
        """Reads the model that `save` wrote to the folder `path`.

        Raises:
            InputError: The folder holds no object model of this version, or a damaged one.
        """
        if "detector" in (stored := model_settings(path)):
            raise InputError(f"{path} is a pretrained detector; name a model that was taught")
        settings, arrays = load_model(path, KIND, _version_of(stored))

        def popped(prefix: str, names: Sequence[str]) -> list[np.ndarray]:
            return [arrays.pop(f"{prefix}.{name}") for name in names]

        try:
            tops, top_poses = arrays.pop("tops"), arrays.pop("top_poses")
            palettes = arrays.pop("palettes")
            views = tuple(TaughtView(**view) for view in settings["views"])
            templates = {
                label: CategoryTemplate(*popped(f"kind{number}", CategoryTemplate._fields))
                for number, label in enumerate(dict.fromkeys(view.label for view in views))
                if f"kind{number}.vertex" in arrays
            }
            forests = tuple(
                HoughForest(*popped(f"patches{number}", HoughForest._fields))
                for number in range(settings["patches"])
            )
            for forest in forests:
                forest.check(len(palettes))
            if len(views) != len(tops) or not settings["unit"] > 0:
                raise ValueError
            backbone, voters = _popped_voters(arrays, settings.get("voters", 0), views)
            network, thresholds = MarkovNetwork(**arrays), dict(settings["thresholds"])
            planar, unit = bool(settings["planar"]), float(settings["unit"])
            network.check(np.concatenate([tops, *(each.vertex for each in templates.values())]))
            learned = network, views, tops, top_poses, palettes, thresholds, templates, forests
            return cls(planar, unit, *learned, _examples_in(settings), backbone, voters)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise damaged_model(path) from None


def _version_of(settings: Mapping[str, Any]) -> int:
    """A model without voters keeps the earlier version, so that earlier releases read it."""
    return _VERSION_WITH_VOTERS if "voters" in settings else _VERSION


def _popped_voters(
    arrays: dict[str, np.ndarray], count: int, views: Sequence[TaughtView]
) -> tuple[Backbone | None, tuple[Voter, ...]]:
    if not count:
        return None, ()
    labels = list(dict.fromkeys(view.label for view in views))
    view_labels, voters = np.array([labels.index(view.label) for view in views]), []
    for prefix in (f"voter{number}." for number in range(count)):
        names = [name for name in arrays if name.startswith(prefix)]
        own = {name.removeprefix(prefix): arrays.pop(name) for name in names}
        voters.append(Voter.from_arrays(own, view_labels))
    return Backbone(arrays.pop("backbone").tobytes()), tuple(voters)


def loss_of_examples(kept: Mapping[str, Sequence[str]]) -> Loss:
    """Makes a function that says which examples of a stored model are not among those `kept`.

    `kept` has the form of `ObjectModel.examples`. Examples without a digest are compared by their
    number only.
    """

    def is_kept(label: str, digests: Sequence[str]) -> bool:
        known = set(filter(None, digests))
        return known <= set(kept[label]) and len(known) + digests.count("") <= len(kept[label])

    def loss(settings: dict[str, Any]) -> str:
        stored = _examples_in(settings)
        if labels := describe_names("object", stored.keys() - kept.keys()):
            return labels
        labels = describe_names(
            "object", (each for each in stored if not is_kept(each, stored[each]))
        )
        return labels and f"other examples of {labels}"

    return loss


def _examples_in(settings: dict[str, Any]) -> dict[str, list[str]]:
    examples: dict[str, list[str]] = {}
    for view in settings["views"]:
        examples.setdefault(view["label"], []).append("")
    return examples | {k: list(map(str, v)) for k, v in settings.get("examples", {}).items()}
