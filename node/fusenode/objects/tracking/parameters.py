"""The tuned constants of the trackers."""

from dataclasses import dataclass, field

from fusenode.objects.hierarchy.parameters import Budget


@dataclass(frozen=True)
class TrackingParameters:
    """How objects and shapes are followed.

    Chosen by reasoning, with no recorded fit. `benchmarks/objects_scenes.py` measures tracking on a
    thermal video of a walker.
    """

    search_interval_frames: int = 15  # the frames between full searches, while something is tracked
    max_hidden_ns: int = 1_500_000_000  # the time after which a hidden object's track is dropped
    threshold_factor: float = 0.6  # a tracked object needs this fraction of the usual score
    evidence_decay: float = 0.7  # the fraction of a track's evidence that remains after one frame
    velocity_gain: float = 0.35  # the weight of the newest measurement of velocity
    match_overlap: float = 0.4  # a detection that overlaps a track by more belongs to it
    max_jump: float = 1.5  # how far a track may jump otherwise, in sides of its box
    # The effort for the search around a lost track.
    lost_track_budget: Budget = field(default=Budget(observations=1500, particles=800))
    particles: int = 12  # the particles for each track
    same_view_particles: int = 7  # those of them that keep the track's view
    kept_particles: int = 3  # the best of them, which are refined
    shape_search_interval_frames: int = 30  # the frames between full searches for shapes
    # The standard deviations of a particle's x and y (in network units), angle and scale.
    motion_sigma: tuple[float, ...] = (6, 6, 0.08, 0.03)


TRACKING = TrackingParameters()
