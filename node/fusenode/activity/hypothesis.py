"""What the recogniser says about one stretch of time."""

from dataclasses import dataclass

from fusenode.core.envelope import Envelope


@dataclass(frozen=True)
class Opinion:
    label: str | None  # None is "don't know"
    probabilities: dict[str, float]
    uncertainty: float  # BALD, in nats
    threshold: float  # the most uncertainty that still gets a label
    entropy: float  # of the mean sampled prediction, in nats


@dataclass(frozen=True)
class ModalityOpinion(Opinion):
    condition: str  # in the newest window: ok, missing, dark, frozen, silent or noisy
    weight: float  # its share in the fused opinion


@dataclass(frozen=True)
class ActivityHypothesis(Opinion, Envelope):
    """Its `confidence` is the highest probability, whether or not that was enough for a label."""

    modalities: dict[str, ModalityOpinion]
