"""Training an activity model on a folder of clips."""

import logging
from collections.abc import Sequence
from pathlib import Path

from fusenode.activity import ActivityModel
from fusenode.activity.features.backbone import Backbones
from fusenode.activity.features.evidence import MODALITIES
from fusenode.activity.features.extractor import check_backbones
from fusenode.activity.training import check_labels, train_classifier
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.activity.backbones import DEFAULT_AUDIO, DEFAULT_VIDEO, load_backbones
from fusenode.recognizers.activity.data import DEFAULT_GROUP, embed_clips, list_clips, media_files
from fusenode.recognizers.folders import entries, label_of, split_of

log = logging.getLogger(__name__)


def labels_in(data: Path) -> list[str]:
    """The labels that `train_activity` would find."""
    folders = filter(Path.is_dir, entries(split_of(data, None, "train")))
    return [label_of(folder.name) for folder in folders if media_files(folder)]


def train_activity(
    data: str | Path,
    *,
    video_backbone: str | Path | None = None,
    audio_backbone: str | Path | None = None,
    group: str | None = None,
    hidden: Sequence[int] = (),
    cache: Path | None = None,
    progress: Progress = no_progress,
) -> ActivityModel:
    """From DATA/<label>/<clips>, or from DATA/train. Features are kept in any folder `cache`."""
    files = list_clips(split_of(Path(data), None, "train"), group or DEFAULT_GROUP)
    check_labels([(file.label, file.group) for file in files])
    backbones = load_backbones(video_backbone or DEFAULT_VIDEO, audio_backbone or DEFAULT_AUDIO)
    check_backbones(backbones)
    clips = embed_clips(files, backbones, cache, progress)
    training = train_classifier(clips, hidden=hidden, progress=progress)
    classifier = training.classifier
    right = sum(classifier.judge(t.tally).belief.best == t.truth for t in training.trials)
    log.info(
        "%d labels, by %s; with their groups held out, %d of %d clips came out right",
        len(classifier.labels),
        " and ".join(classifier.heads),
        right,
        len(training.trials),
    )
    for modality, (kernel, _) in training.examples.settings.items():
        log.debug("for %s, validation chose %s", modality, kernel)
    used = (
        b if m in classifier.heads else None for m, b in zip(MODALITIES, backbones, strict=True)
    )
    return ActivityModel(Backbones(*used), classifier)
