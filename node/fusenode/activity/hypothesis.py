"""The results of activity recognition."""

from dataclasses import dataclass

from fusenode.core.envelope import Envelope


@dataclass(frozen=True)
class Opinion:
    """A classification with its uncertainty.

    Attributes:
        label: The activity, or None for "don't know" and for the background.
        probabilities: The calibrated probability of each label.
        uncertainty: How much the sampled networks disagree (BALD), in nats.
        threshold: The highest uncertainty that still gets a label, in nats.
        entropy: The entropy of the mean prediction, in nats.
    """

    label: str | None
    probabilities: dict[str, float]
    uncertainty: float
    threshold: float
    entropy: float


@dataclass(frozen=True)
class ModalityOpinion(Opinion):
    """The classification by video alone or by audio alone.

    Attributes:
        condition: The sensor's state in the newest window: "ok", "missing", "dark", "frozen",
            "silent" or "noisy".
        weight: This modality's share in the fused result, from 0 to 1.
    """

    condition: str
    weight: float


@dataclass(frozen=True)
class ActivityHypothesis(Opinion, Envelope):
    """The activity in one segment of time, from all modalities together.

    It has the fields of `Opinion` and of `Envelope`. Its `confidence` is the highest
    probability, even when `label` is None.

    Attributes:
        modalities: The result of each modality alone, under "video" and "audio".
    """

    modalities: dict[str, ModalityOpinion]
