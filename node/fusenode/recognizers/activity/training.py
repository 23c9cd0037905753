"""Trains an activity model on a folder of clips."""

import logging
from collections.abc import Sequence
from pathlib import Path

from fusenode.activity import ActivityModel
from fusenode.activity.features.backbone import Backbones
from fusenode.activity.features.extractor import check_backbones
from fusenode.activity.features.windows import MODALITIES
from fusenode.activity.training import check_labels, train_classifier
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.activity.backbones import load_backbones
from fusenode.recognizers.activity.clip_list import DEFAULT_GROUP, list_clips
from fusenode.recognizers.activity.data import embed_clips
from fusenode.recognizers.folders import split_of

log = logging.getLogger(__name__)


def labels_in(data: Path) -> list[str]:
    """Lists the labels that `train_activity` would find, without reading any clip."""
    return sorted({file.label for file in list_clips(split_of(data, None, "train"), warn=False)})


def train_activity(
    data: str | Path,
    *,
    video_backbone: str | Path | None = None,
    audio_backbone: str | Path | None = None,
    group: str | None = None,
    hidden: Sequence[int] = (),
    thermal: bool = False,
    cache: Path | None = None,
    progress: Progress = no_progress,
) -> ActivityModel:
    """Trains an activity model on labelled clips. A damaged clip is logged and skipped.

    Args:
        data: A folder laid out as DATA/<label>/<clips>, or as DATA/train/<label>/<clips>. A table
            `labels.csv` beside the labels' folders gives labels to parts of longer files.
        video_backbone: The pretrained network for pictures: a Hugging Face name, a folder with
            such a model, an ONNX file, or "none". The default is microsoft/xclip-base-patch32,
            or facebook/dinov2-small, with a warning, if that cannot be downloaded.
        audio_backbone: The same for sound: openai/whisper-base, or else openai/whisper-tiny.
        group: A regular expression that finds, in a clip's name, the person or the recording.
            Validation holds such clips out together. The default finds g07 in a_g07_b.mp4.
        hidden: The widths of further variational layers; none by default.
        thermal: Whether the clips come from a thermal camera.
        cache: A folder in which to keep the clips' features between runs.
        progress: Called with a stage's name, the steps done and their total.

    Returns:
        The model, which is not yet saved.

    Raises:
        InputError: If there are too few labels or clips, or a backbone cannot be loaded.
    """
    files = list_clips(split_of(Path(data), None, "train"), group or DEFAULT_GROUP)
    check_labels([(file.label, file.group) for file in files])
    backbones = load_backbones(video_backbone, audio_backbone)
    check_backbones(backbones)
    clips = embed_clips(files, backbones, cache, progress, thermal=thermal)
    training = train_classifier(clips, hidden=hidden, progress=progress)
    classifier = training.classifier
    right = sum(
        classifier.classify(t.logit_sums).distribution.best == t.truth for t in training.held_out
    )
    log.info(
        "%d labels, by %s; with their groups held out, %d of %d clips came out right",
        len(classifier.labels),
        " and ".join(classifier.heads),
        right,
        len(training.held_out),
    )
    for modality, settings in training.settings.items():
        log.debug("for %s, validation chose %s", modality, settings)
    used = (
        b if m in classifier.heads else None for m, b in zip(MODALITIES, backbones, strict=True)
    )
    return ActivityModel(Backbones(*used), classifier, thermal)
