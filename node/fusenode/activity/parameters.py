"""The tuned constants of this package, and the data that they were chosen on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WindowParameters:
    """How observations are pooled into windows.

    All parameter objects in this file were set by hand while looking at results on 93 clips of
    UCF101 (73 of ten known classes, and 20 of two unseen ones) and on 23 clips of falls and daily
    activities from GMDCSA24. None was tried with a real camera.
    """

    max_per_clip: int = 60  # when a whole clip is classified
    max_per_example: int = 12  # in training
    example_length_ns: int = 15_000_000_000  # a training clip of twice this length is cut in two
    length_ns: int = 2_000_000_000  # the duration of a window
    step_ns: int = 200_000_000  # the time between windows in a stream
    min_usable_share: float = 0.3  # of a window's observations; with fewer it is ignored


WINDOWS = WindowParameters()


@dataclass(frozen=True)
class VideoFeatureParameters:
    """The video features, and the tests for a faulty camera. Set by hand on the UCF101 clips."""

    motion_period_ns: int = 100_000_000  # the time between optical flow measurements
    embedding_period_ns: int = 700_000_000  # the time between runs of the backbone
    max_flow_span_ns: int = 1_100_000_000  # pictures further apart get no optical flow
    min_contrast: float = 3.0  # a lower standard deviation of grey levels is "dark"
    dark_level: int = 20  # a lower 99th percentile of grey levels is "dark"
    max_frozen_change: int = 1  # if no pixel changes by more grey levels, it is "frozen"
    min_neighbour_correlation: float = 0.4  # a picture with less is "noisy"
    slow_widths_per_s: float = 0.02  # speeds count linearly below this, logarithmically above


VIDEO_FEATURES = VideoFeatureParameters()


@dataclass(frozen=True)
class PersonParameters:
    """How the moving person is found. Set by hand on the clips of falls."""

    change_levels: tuple[float, float] = (2, 8)  # a cell counts from the first, fully at the second
    max_widths_per_s: float = 0.5  # a faster cell gets no more weight
    slow_widths_per_s: float = 0.05  # speeds count linearly below this, logarithmically above
    # The next two are sums of the cells' speeds.
    faint_motion: float = 0.2  # with less, the person's speeds are scaled towards zero
    clear_motion: float = 0.5  # with this much, the old motion fades at the full rate
    # The share of the old motion that is forgotten in one step, by the short and the long memory.
    fading: tuple[float, float] = (0.2, 0.02)
    min_extent: float = 0.03  # of the person, as a share of the picture


PERSON = PersonParameters()


@dataclass(frozen=True)
class AudioFeatureParameters:
    """The tests for a faulty microphone. Set by hand on the UCF101 clips."""

    silent_rms: float = 10 ** (-80 / 20)  # sound below this level is "silent"
    max_noise_ripple_db: float = 1.1  # "noisy" sound has a smoother spectrum than this
    max_noise_flutter_db: float = 1.0  # and a steadier level than this


AUDIO_FEATURES = AudioFeatureParameters()


@dataclass(frozen=True)
class KernelParameters:
    """The kernel layer, and the grid that training searches. Set by hand on both sets of clips."""

    parts: tuple[str, ...] = ("embedding", "trend", "dynamics", "action")  # of `Features`
    part_priors: tuple[float, ...] = (1, 0.03, 0.03, 0.5)  # the relative odds that each one matters
    min_share: float = 0.03  # a part with a smaller share of the squared distance is dropped
    width: float = 4.0  # two training windows are a squared distance of 2 apart, on average
    noise_grid: tuple[float, ...] = (0.005, 0.03, 0.2)  # variances, relative to the prior's
    max_anchors: int = 768  # training windows that a model keeps
    max_coordinates: int = 400  # directions that a model keeps


KERNEL = KernelParameters()


@dataclass(frozen=True)
class NetworkParameters:
    """The variational network and its optimiser. Set by hand on both sets of clips."""

    # The prior's standard deviation for a logit. It is wide, so that sampled networks disagree
    # about inputs that are unlike the training data.
    logit_prior_sigma: float = 12.0
    # Without hidden layers, it is this times the logarithm of the number of labels. With few
    # labels, a wide prior would make BALD follow the leading label's margin, not the variance.
    linear_logit_sigma: float = 2.6
    target_sigmas: float = 2.0  # the true label's target logit, in those standard deviations
    bias_input: float = 0.1  # the constant input that the bias weights multiply
    steps: int = 300  # of gradient descent, for a network with hidden layers
    batch_size: int = 256  # examples in each step
    learning_rate: float = 0.1  # at the first step; it falls linearly to zero
    samples: int = 512  # the minimum number of Monte Carlo samples for a prediction


NETWORK = NetworkParameters()


@dataclass(frozen=True)
class CalibrationParameters:
    """Fusion, and the choice of thresholds. Set by hand on both sets of clips."""

    # Inverse temperatures to try: first, last, count.
    sharpness_grid: tuple[float, float, int] = (0.25, 12, 29)
    # The next two are in standard deviations of the uncertainties.
    softness_grid: tuple[float, float, int] = (0.1, 10, 21)
    avu_smoothing: float = 0.35
    avu_tolerance: float = 0.002  # the AvU that two labels give up for a lower threshold
    min_softness: float = 0.01  # as a share of the highest possible BALD
    error_weight: float = 0.8  # of all inaccurate trials together, relative to all accurate ones
    min_skill: float = 0.02  # the weight of a modality that does no better than guessing
    folds: int = 12  # of cross-validation


CALIBRATION = CalibrationParameters()


@dataclass(frozen=True)
class SegmentParameters:
    """The rule that ends a segment. Set by hand on held-out UCF101 clips joined end to end."""

    margin: float = 3.5  # the lead, in votes, that causes a cut
    allowance: float = 0.25  # votes subtracted from the lead for each window (CUSUM's drift)
    undecided_windows: int = 30  # how far back a cut can be placed
    held_ns: int = 5_000_000_000  # how long an open segment keeps its label against the evidence
    own_label_odds: float = 8.0  # how much an open segment's label is favoured over another
    softness: float = 0.05  # the width of the change to "don't know", relative to the threshold
    lenient_threshold: float = 1.1  # relative to the strict threshold


SEGMENTS = SegmentParameters()
