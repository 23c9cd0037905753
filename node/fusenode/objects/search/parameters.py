"""The tuned constants of the search in pictures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ObjectSearchParameters:
    """How a picture is searched, and how the candidates are scored.

    The weights of Hough peaks were chosen on the training frames of LINEMOD-Occluded
    (`benchmarks/objects_desk.py --folds`), and those of the backbone's votes on the development
    data of `benchmarks/objects_taught.py`. The rest were chosen by hand, with no recorded fit;
    `benchmarks/objects_coil.py` measures them on COIL.
    """

    threshold: float = 0.1  # the lowest score that is reported by default
    category_threshold: float = 0.4  # the same for a category
    candidates: int = 48  # the top particles that are refined
    detections_per_search: int = 3  # after this many, the rest of the picture is searched again
    scale_step: float = 1.4  # the range of scales that one set of descriptors covers
    poses_per_peak: int = 96  # the view poses that are tried at each Hough peak
    poses_kept_per_peak: int = 3  # the best of those
    full_score_variety: int = 20  # plainer views score less, because they match clutter by chance
    full_score_side: int = 130  # objects smaller than this, in network units, score less
    full_colour_edge_score: float = 0.1  # with less evidence from edges, colour counts less
    min_colour_factor: float = 0.3  # the fraction of the colour evidence that always counts
    # The relative gain in score for an object at its taught angle and size.
    taught_pose_bonus: float = 0.15
    taught_angle_sigma: float = 0.25  # the width of that bonus, in radians
    taught_scale_sigma: float = 0.15  # the same in log scale
    confident_score: float = 0.2  # below this, a label's further detections are penalised
    same_place_overlap: float = 0.5  # candidates that overlap by more compete
    neighbour_view_deg: int = 46  # closer views take part in estimating the viewpoint
    peak_weight: float = 0.09  # the score that a Hough peak of strength 1 adds
    view_box_weight: float = 0.3  # the view's weight when its box is averaged with a peak's
    no_peak_factor: float = 0.6  # multiplies a view's score where its label's forest has no peak
    vote_weight: float = 0.4  # the score that the backbone's votes add, at a strength of 1
    neutral_strength: float = 0.2  # weaker votes lower the score of the hierarchy's candidate
    neutral_peak_strength: float = 0.25  # the same at a peak, which is the best of many places
    peak_edge_weight: float = 0.7  # the weight of the edges at a framed object's peak of votes
    peak_cost: float = 0.012  # is subtracted there, as some edges fit any place by chance
    piece_coverage: float = 0.3  # a weak candidate is a piece of an object that covers more of it
    angles_per_peak: int = 25  # the angles at which the views are tried at the peak of a close-up
    agreeing_overlap: float = 0.65  # a view that overlaps that peak by more gives the box
    decisive_score: float = 0.18  # no votes could reject this candidate, so it is not checked
    usual_strength: float = 0.55  # the strength that is then assumed
    weak_score: float = 0.07  # a candidate with less is checked only until an object is found
    weak_checks: int = 1  # or until this many have been rejected
    min_checked_score: float = 0.02  # a candidate with less is dropped
    scale_tolerance: tuple[float, float] = (0.85, 1.15)  # multiplies the limits of the scale
    angle_tolerance: float = 0.15  # is added to the limit of the angle, in radians


SEARCH = ObjectSearchParameters()
