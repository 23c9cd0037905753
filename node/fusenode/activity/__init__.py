"""Audio-visual activity recognition that can answer "don't know".

It follows Subedar et al., "Uncertainty-aware Audiovisual Activity Recognition using Deep
Bayesian Variational Inference". A modality is either video or audio. Data flows in this order:

    features/    turns pictures and sound into features, pooled over 2 s windows
    bayesian/    samples class predictions from a variational network, one for each modality
    classifier   fuses the modalities, and gives a label if the uncertainty is low enough
    segments     cuts the stream of windows into segments of one activity
    recognizer   runs all of the above on a stream, and returns hypotheses

`training` builds a classifier with the help of `examples`, `kernel_selection`, `head_trainer` and
`calibration`. `model` stores it, `scores` measures it, and `parameters` holds the tuned constants.
"""

from fusenode.activity.hypothesis import ActivityHypothesis
from fusenode.activity.model import ActivityModel
from fusenode.activity.recognizer import ActivityRecognizer

__all__ = ["ActivityHypothesis", "ActivityModel", "ActivityRecognizer"]
