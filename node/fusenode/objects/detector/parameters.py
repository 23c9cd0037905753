"""The tuned constants of the pretrained detector."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Reliability(NamedTuple):
    """Turns a raw score into a probability, as a sum of log odds (Platt scaling)."""

    slope: float  # multiplies the raw score's log odds
    offsets: Mapping[str, float]  # for each kind of picture
    smallness: float  # is taken off for each factor of e by which the box is under full height


@dataclass(frozen=True)
class EvidenceParameters:
    """How raw boxes become sightings.

    Chosen for DETR on the development part of MSRS, with `benchmarks/detector_stills.py`. The fused
    picture has the lowest offset for people, as it partly repeats the sensors' evidence.
    """

    min_raw_score: float = 0.1
    max_raw_boxes: int = 300  # for one picture
    warm_blooded: Reliability = field(
        default=Reliability(0.71, {"camera": -1.6, "thermal": -1.3, "fused": -2.2}, 1.3)
    )
    vehicles: Reliability = field(
        default=Reliability(0.82, {"camera": -0.9, "thermal": -1.7, "fused": -1.3}, 2.0)
    )
    # Not fitted, for lack of labels. A thermal picture says little about a bench or a bottle.
    others: Reliability = field(
        default=Reliability(0.8, {"camera": -2.0, "thermal": -4.0, "fused": -3.0}, 1.5)
    )
    full_height_px: float = 64
    same_object_overlap: float = 0.55
    second_box_overlap: float = 0.4  # in video, boxes that overlap by more feed only one track
    doubtful: float = 0.5  # in video, a less likely sighting is matched last
    enclosed_share: float = 0.67
    duplicate_penalty: float = 5.0  # log odds, times the squared overlap with a likelier sighting
    saw_it: float = 0.3  # the probability from which a picture is said to have seen an object
    # The pictures share some mistakes, so the noisy OR is too sure. These correct its log odds.
    still_slope: float = 0.65
    still_offset: float = -0.36
    still_threshold: float = 0.09


@dataclass(frozen=True)
class LookParameters:
    """The sizes of looks. Chosen on the development part of MSRS."""

    whole_view_px: int = 640 * 480  # the area to which a whole view is scaled
    canvas: tuple[int, int] = (384, 288)  # DETR misses more in smaller pictures
    wanted_height_px: float = 80  # a target is enlarged or shrunk towards this height
    max_zoom: float = 2.5
    # The second look at a still enlarges the sightings that are small, but not unlikely.
    small_share: float = 0.23  # of the view's height
    worth_enlarging: float = 0.05
    still_zoom: float = 2.0  # relative to the first look
    context_share: float = 0.05  # of the view's width
    sharpening_px: tuple[float, float] = (0.7, 2.0)  # the band of a thermal picture that gains
    sharpening: float = 1.2
    sharpened_below_zoom: float = 1.3
    cut_margin_px: float = 8  # a box this near a look's edge shows only a part of its object


@dataclass(frozen=True)
class WatchParameters:
    """How video is watched. Chosen by reasoning, and on `m3svd-smoke` and `rgbt234-elecbike`."""

    # The budget.
    effort: float = 0.4  # the share of the time for which the detector may run
    canvas_s: float = 0.08  # the least time that is charged for one pass over a canvas
    reserve_s: float = 0.5  # the further time that urgent requests may borrow
    borrowing_urgency: float = 2.5

    # Attention.
    attention_period_s: float = 0.09
    cells: int = 160 * 120
    min_change_levels: float = 6
    max_change_levels: float = 30
    change_share: float = 0.08  # of the level, which a change must exceed as well
    noise_sigmas: float = 5
    background_levels_per_s: float = 3  # how fast a lasting change becomes background
    min_cells: int = 4
    warm_levels: float = 25  # how much brighter than its surroundings a warm spot is
    whole_view_share: float = 0.4  # a change of this much of the view gets a look at all of it

    # The time between looks.
    newcomer_s: float = 0.15  # it doubles with each look that finds nothing there
    max_fruitless_looks: int = 4
    forgiving_s: float = 10  # the time in which one such look is forgotten
    moving_s: float = 0.4
    inanimate_s: float = 2.0
    all_pictures_s: float = 4.0  # between these, only a track's best picture is used
    idle_s: float = 3.0
    warm_preference: float = 4  # warm spots and still tracks get this many times more idle looks

    # Tracks.
    threshold: float = 0.5
    start_probability: float = 0.25
    hit_probability: float = 0.15
    keep_factor: float = 0.6  # a reported track stays so down to this share of the threshold
    end_probability: float = 0.1  # before its persistence is counted
    gain: float = 0.5  # the weight of the newest look
    unchanged_gain: float = 0.1  # the same, if it sees less in pixels that have not changed
    persistence_odds: tuple[float, ...] = (-1.5, -0.8, 0, 0.5, 1)  # by the number of sightings
    travel_odds: float = 1.0  # the log odds for having moved by its own width
    max_misses: int = 2  # after these, a track whose place has changed is not reported
    max_unseen_s: float = 2.0  # nor is it after this long without a sighting
    max_hidden_s: float = 3.0  # after this, it ends
    settling_s: float = 0.7  # a track is followed for this long after its pixels last changed
    hidden_share: float = 0.2  # a track is hidden if a nearer one covers this much of it
    invisible_share: float = 0.5  # if this much of it is covered, a look is not expected to find it
    crossing_speed: float = 1.0  # in a track's widths a second, of another that passes it
    match_overlap: float = 0.2
    max_jump: float = 0.6  # in longer sides of the box
    hidden_speed: float = 1.5  # in those sides a second, how fast a hidden track may stray as well
    established_hits: int = 3  # the sightings after which a track is matched before newer ones
    max_growth: float = 0.25  # as the logarithm of the ratio of heights
    temperature_period_s: float = 0.5


EVIDENCE, LOOKS, WATCH = EvidenceParameters(), LookParameters(), WatchParameters()
