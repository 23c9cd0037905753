"""`train`, `recognize` and `evaluate` for activity models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusenode.cli import models, options
from fusenode.cli.progress import stage_progress
from fusenode.core.models import check_destination

_BACKBONE = "A Hugging Face name, a copy's folder, FILE.onnx, or none; {} by default."


def train(
    data: Annotated[Path, Argument(help="A folder laid out as DATA/<label>/<clips>.")],
    output: models.Output,
    video_backbone: Annotated[
        str | None, Option(metavar="NAME", help=_BACKBONE.format("facebook/dinov2-small"))
    ] = None,
    audio_backbone: Annotated[
        str | None, Option(metavar="NAME", help=_BACKBONE.format("openai/whisper-tiny"))
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="REGEX", help="Finds a clip's source in its name; by default as in a_g07_b.mp4."
        ),
    ] = None,
    hidden: Annotated[
        list[int] | None,
        Option(metavar="WIDTH", min=1, max=1024, help="Add a variational layer; repeatable."),
    ] = None,
    cache: Annotated[bool, Option(help="Keep the clips' features in ~/.cache/fusenode.")] = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn activities from a few clips of each, by sight and sound."""
    check_destination(output, "activity", overwrite=overwrite)

    from fusenode.activity.model import loss_of_labels
    from fusenode.recognizers.activity.cache import default_cache
    from fusenode.recognizers.activity.training import labels_in, train_activity

    check_destination(output, "activity", loss_of_labels(labels_in(data)), overwrite=overwrite)
    with stage_progress() as progress:
        model = train_activity(
            data,
            video_backbone=video_backbone,
            audio_backbone=audio_backbone,
            group=group,
            hidden=hidden or (),
            cache=default_cache() if cache else None,
            progress=progress,
        )
    model.save(output, overwrite=overwrite)
    print(output)


def recognizer(model: Path) -> models.Recognize:
    from fusenode.activity import ActivityModel
    from fusenode.recognizers.activity.recognition import recognize_activity

    loaded = ActivityModel.load(model)
    return lambda file: (each.to_dict() for each in recognize_activity(loaded, file))


def evaluate(
    model: Path, data: Path, split: str | None, unseen: Path | None, plot: Path | None
) -> None:
    from fusenode.activity import ActivityModel
    from fusenode.recognizers.activity.cache import default_cache
    from fusenode.recognizers.activity.evaluation import evaluate_activity
    from fusenode.recognizers.activity.report import figures_table, plot_outcomes
    from fusenode.recognizers.report import check_plot

    if plot:
        check_plot(plot)
    loaded = ActivityModel.load(model)
    with stage_progress() as progress:
        outcomes = evaluate_activity(
            loaded, data, unseen, split=split, cache=default_cache(), progress=progress
        )
    print(figures_table(outcomes))
    if plot:
        plot_outcomes(outcomes, plot)
