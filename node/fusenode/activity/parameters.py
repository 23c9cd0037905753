"""The tuned constants of this package, and the data that they were chosen on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WindowParameters:
    """How observations are pooled into windows.

    All parameter objects in this file were set by hand while looking at results on 93 clips of
    UCF101: 73 of ten known classes, and 20 of two unseen ones. None was tried with a real
    camera.
    """

    max_per_clip: int = 60  # when a whole clip is classified
    per_training_clip: int = 6  # at most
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
class AudioFeatureParameters:
    """The tests for a faulty microphone. Set by hand on the UCF101 clips."""

    silent_rms: float = 10 ** (-80 / 20)  # sound below this level is "silent"
    max_noise_ripple_db: float = 1.1  # "noisy" sound has a smoother spectrum than this
    max_noise_flutter_db: float = 1.0  # and a steadier level than this


AUDIO_FEATURES = AudioFeatureParameters()


@dataclass(frozen=True)
class KernelParameters:
    """The kernel layer, and the grid that training searches. Set by hand on the UCF101 clips."""

    # Candidate shares of the squared distance for the embedding, its trend and the dynamics.
    share_grid: tuple[tuple[float, ...], ...] = (
        (0.95, 0.0, 0.05),
        (0.75, 0.0, 0.25),
        (0.4, 0.0, 0.6),
        (0.05, 0.0, 0.95),
        (0.5, 0.5, 0.0),
        (0.05, 0.95, 0.0),
        (0.3, 0.35, 0.35),
        (0.05, 0.6, 0.35),
        (0.05, 0.25, 0.7),
    )
    width_grid: tuple[float, float] = (3.0, 9.0)  # candidate widths
    ridge: float = 0.3  # relative to the mean of the centred kernel's diagonal
    min_response: float = 0.2  # limits the gain of a label that was barely learned
    max_anchors: int = 512  # training windows that a model keeps
    max_coordinates: int = 192  # eigenvectors that a model keeps


KERNEL = KernelParameters()


@dataclass(frozen=True)
class NetworkParameters:
    """The variational network and its optimiser. Set by hand on the UCF101 clips."""

    # The prior's standard deviation for a logit. It is wide, so that sampled networks disagree
    # about inputs that are unlike the training data.
    logit_prior_sigma: float = 12.0
    bias_input: float = 0.1  # the constant input that the bias weights multiply
    steps: int = 300  # of gradient descent
    batch_size: int = 256  # windows in each step
    learning_rate: float = 0.1  # at the first step; it falls linearly to zero
    samples: int = 512  # the minimum number of Monte Carlo samples for a prediction


NETWORK = NetworkParameters()


@dataclass(frozen=True)
class CalibrationParameters:
    """Fusion, and the choice of thresholds. Set by hand on the UCF101 clips."""

    # Inverse temperatures to try: first, last, count.
    sharpness_grid: tuple[float, float, int] = (0.25, 12, 29)
    # The first modality's weights: first, last, count.
    share_grid: tuple[float, float, int] = (0.05, 0.95, 10)
    avu_smoothing: float = 0.25  # in standard deviations of the uncertainties
    uncertain_weight: float = 0.5  # multiplies the weight of an uncertain modality
    # The share of a clip's features that its look-alike keeps, per tenfold number of labels.
    look_alike_share_per_decade: float = 0.45
    max_look_alike_share: float = 0.5  # the upper limit of that share
    folds: int = 6  # of cross-validation


CALIBRATION = CalibrationParameters()


@dataclass(frozen=True)
class SegmentParameters:
    """The rule that ends a segment. Set by hand on held-out UCF101 clips joined end to end."""

    margin: float = 3.5  # the lead, in votes, that causes a cut
    allowance: float = 0.25  # votes subtracted from the lead for each window (CUSUM's drift)
    undecided_windows: int = 30  # how far back a cut can be placed
    softness: float = 0.05  # the width of the change to "don't know", relative to the threshold
    lenient_threshold: float = 1.1  # relative to the strict threshold


SEGMENTS = SegmentParameters()
