"""`fusenode evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusenode.cli import models
from fusenode.cli.groups import with_groups
from fusenode.recognizers.activity import commands as activity
from fusenode.recognizers.objects import commands as objects
from fusenode.recognizers.speech import commands as speech


@with_groups(search=objects.Search)
def evaluate(
    model: models.Folder,
    data: Annotated[Path, Argument(help="A folder laid out as for training.")],
    split: Annotated[
        str | None, Option(help="Which part of the data to score; by default test, if it is split.")
    ] = None,
    noise: Annotated[
        Path | None, Option(metavar="FILE", help="A recording to mix into the speech.")
    ] = None,
    snr: Annotated[
        list[float] | None,
        Option(metavar="DB", min=-60, max=100, help="Repeatable; 18, 12, 6, 0 and -6 by default."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Also draw the table, as PNG, SVG or PDF.")
    ] = None,
    unseen: Annotated[
        Path | None, Option(metavar="FOLDER", help="Clips of activities that the model lacks.")
    ] = None,
    *,
    search: objects.Search,
) -> None:
    """Score a model on labelled data: for speech, word error rate by signal-to-noise ratio."""
    match models.kind_of(
        model,
        activity={"unseen": unseen, "plot": plot},
        objects=vars(search),
        speech={"noise": noise, "snr": snr, "plot": plot},
    ):
        case "activity":
            activity.evaluate(model, data, split, unseen, plot)
        case "objects":
            objects.evaluate(model, data, split, search)
        case "speech":
            speech.evaluate(model, data, split or "test", noise, snr, plot)
