"""The tuned constants of category templates."""

from dataclasses import dataclass, field

from fusenode.objects.hierarchy.parameters import Budget


@dataclass(frozen=True)
class CategoryParameters:
    """How a category template is fitted and searched.

    Chosen by hand while developing on the UIUC cars (`benchmarks/objects_scenes.py`). Voting by
    parts was added after a run on that test set, so its figures are not fully held out.
    """

    part_layer: int = 2  # the layer of the hierarchy that supplies the parts
    rarity: float = 8.0  # the same for all primitives, because the weights learn what is rare
    screening_divisor: int = 4  # all poses are first scored with one in this many parts
    shortlist: int = 160  # the poses that are then scored with all parts
    # The effort spent on finding the parts.
    budget: Budget = field(
        default=Budget(per_primitive=24, particles=80_000, narrowing=0.7, regions=1)
    )
    poses_per_scale: int = 150  # the poses for each scale that the parts' votes propose
    refined_poses: int = 16  # the best poses that are climbed to a local maximum
    part_views: int = 64  # the members that supply the parts
    # The most pictures of members, and of backgrounds, that fit the weights.
    max_pictures: int = 600
    misplaced_poses: int = 2  # wrong poses in each picture, used as negatives
    ridge: float = 15.0  # the strength of the regularisation
    mining_scenes: int = 12  # the background scenes that are searched for hard negatives
    negatives_per_scene: int = 48  # the poses that are kept from each
    min_scene_size: tuple[int, int] = (
        240,
        320,
    )  # of a tiled scene: height and width, in network units
    max_held_out: int = 96  # the backgrounds that are kept back to set the threshold
    threshold_scenes: int = 12  # the scenes that are tiled from those
    # The size of a bin of votes: in network units, in log scale and in radians.
    vote_bins: tuple[float, ...] = (8, 0.2, 0.3)
    climb_steps: tuple[int, ...] = (4, 2, 2)  # of the climb to a maximum, in network units


CATEGORY = CategoryParameters()
