"""The tuned constants of the patches' votes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SceneParameters:
    """How training scenes are composed. Lengths are in network units.

    Chosen on the development data of `benchmarks/objects_taught.py`.
    """

    size: tuple[int, int] = (320, 256)  # of a whole scene
    pasted: int = 3  # the objects that are pasted into a whole scene
    decoys: int = 3  # the pieces of clutter that are pasted in the same way
    frame_chance: float = 0.6  # that a scene starts from a taught frame, if there are any
    given_background_chance: float = 0.7  # that clutter comes from the user's backgrounds, if any
    zoom: tuple[float, float] = (0.65, 1.6)  # the range of sizes in a whole scene
    close_zoom_sigma: float = 0.15  # the standard deviation of the log size in a close scene
    member_zoom_sigma: float = 0.22  # the same for a category, whose size only the votes find
    member_blur: tuple[float, float] = (0.4, 1.3)  # the range of the sigma of a member's total blur
    close_shift_sigma: float = 0.07  # that of the position, as a fraction of the scene
    empty_chance: float = 0.2  # that nothing is pasted into a close scene
    decoy_chance: float = 0.25  # that a decoy is pasted into it
    turned_chance: float = 0.5  # that a close-up has any angle in a close scene
    rotation_sigma_deg: float = 12
    member_rotation_sigma_deg: float = 22  # wider, as categories are searched at every 90 degrees
    stretch_sigma: float = 0.08
    rectangle_chance: float = 0.25  # that an object is pasted with its surroundings
    upside_down_chance: float = 0.3  # that a category's decoy is a member, upside down
    recoloured_chance: float = 0.5  # that another decoy gets the object's colours
    hidden_chance: float = 0.35  # for each of two things that may cover an object
    pole_chance: float = 0.5  # that such a thing is a pole
    brightness_sigma: float = 0.25  # of the log of the exposure
    tint_sigma: float = 0.04  # of the log of each colour channel's gain
    blur_chance: float = 0.3


@dataclass(frozen=True)
class VoterTrainingParameters:
    """How a voter is fitted. A pair of counts is that for one label, and the most.

    Chosen on the development data of `benchmarks/objects_taught.py`.
    """

    close_scenes: tuple[int, int] = (400, 1600)
    whole_scenes: tuple[int, int] = (100, 400)
    steps: tuple[int, int] = (700, 2500)
    full_effort_sprites: int = 100  # the most is reached with this many examples
    labels_per_voter: int = 16  # more are shared out among several voters
    sprites_per_label: int = 600  # further examples are not used
    rounds: int = 5  # each adds scenes, and prefers the background patches that are mistaken so far
    object_fraction: float = 0.16  # at most this fraction of a scene's patches is kept on objects
    background_fraction: float = 0.16  # and this fraction on the background
    size_balance: float = 0.5  # 0 samples all object patches equally, and 1 all objects
    easy_weight: float = 0.02  # the sampling weight of a background patch that is not mistaken
    hidden: tuple[int, ...] = (192, 128)  # the widths of the perceptron's hidden layers
    batch: int = 384
    learning_rate: float = 4e-3
    warm_up_steps: int = 40
    weight_decay: float = 0.05
    dropout: float = 0.1  # of the features
    geometry_weight: float = 0.7  # of the Huber loss of the geometry, beside the cross-entropy
    huber_width: float = 0.1
    threshold_scenes: int = 12  # the held-out scenes of made clutter that set the thresholds
    threshold_quantile: float = 0.9  # of the best scores in such scenes, which are harder than most


@dataclass(frozen=True)
class VotingParameters:
    """How votes become peaks. Lengths are in network units.

    Chosen on the development data of `benchmarks/objects_taught.py`.
    """

    min_probability: float = 0.1  # a patch with less does not vote
    vote_sigma: float = 0.15  # the width of a vote, as a fraction of the object's width and height
    min_strength: float = 0.08  # weaker peaks are not examined
    max_peaks: int = 64  # in one picture
    close_up_side: int = 56  # a picture is shrunk until the close-ups have about this size
    max_close_up_zoom: float = 0.6  # but at least by this factor, which limits the time
    min_close_up_strength: float = 0.15  # their weaker peaks are not examined
    close_up_peaks: int = 3  # and at most this many are
    close_side: int = 80  # a candidate is zoomed to the area of a square with this side
    max_close_length: int = 160  # but to no greater length than this
    close_margin: int = 16  # is added to the width and the height of the window around it
    close_overlap: float = 0.35  # a peak in that window must overlap the candidate by this much
    tile: int = 704  # larger pictures are described in tiles, to limit the memory
    tile_margin: int = 64  # a tile's patches that lie this near to another tile do not vote
    usual_scale: float = 1.12  # the centre of the range of sizes that one pass finds
    scale_step: float = 2.6  # the width of that range
    upright_tolerance_deg: float = 45  # a category is searched again for larger rotations
    rotated_factor: float = 0.8  # multiplies the strength of a member that is rotated by more
    member_checks: int = 2  # how often a member is checked; other objects are checked once


SCENES = SceneParameters()
VOTER_TRAINING = VoterTrainingParameters()
VOTING = VotingParameters()
