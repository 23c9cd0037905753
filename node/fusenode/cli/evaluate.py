"""`fusenode evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusenode.cli import activity, objects
from fusenode.cli.progress import stage_progress
from fusenode.cli.recognize import ModelFolder, for_kind
from fusenode.errors import InputError
from fusenode.models import model_kind

_SNRS_DB = (18, 12, 6, 0, -6)


def evaluate(
    model: ModelFolder,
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
    threshold: objects.Threshold = None,
    scales: objects.Scales = None,
    max_angle: objects.MaxAngle = None,
    intrinsics: objects.Intrinsics = None,
    units: objects.Units = None,
) -> None:
    """Score a model on labelled data: for speech, word error rate by signal-to-noise ratio."""
    search = objects.Search(threshold, scales, max_angle, intrinsics, units)
    search.check(model)
    if snr and not noise:
        raise InputError("--snr needs a noise to mix in; add --noise FILE")
    if model_kind(model) == "activity":
        if noise:
            raise InputError("--noise is for speech models; drop it")
        activity.evaluate(model, data, split or "test", unseen, plot)
        return
    if unseen:
        raise InputError("--unseen is for activity models; drop it")
    if model_kind(model) == "objects":
        if noise or plot:
            raise InputError("--noise, --snr and --plot are not for object models; leave them out")
        objects.evaluate(model, data, split, search)
        return
    for_kind(model, {"speech": _speech})(model, data, split or "test", noise, snr, plot)


def _speech(
    model: Path,
    data: Path,
    split: str,
    noise: Path | None,
    snrs_db: list[float] | None,
    plot: Path | None,
) -> None:
    from fusenode.compiling import announce_compilation
    from fusenode.datasets.report import check_plot
    from fusenode.datasets.speech.evaluation import Noise, evaluate_speech
    from fusenode.datasets.speech.labels import read_labels
    from fusenode.datasets.speech.report import plot_wer, wer_table
    from fusenode.speech import SpeechModel

    if plot:
        check_plot(plot)
    labels, mixer = read_labels(data, split), Noise(noise) if noise else None
    with stage_progress() as progress, announce_compilation("speech"):
        loaded = SpeechModel.load(model)
        results = evaluate_speech(loaded, labels, mixer, snrs_db or _SNRS_DB, progress)
    print(wer_table(results))
    if plot:
        noisy = f" in {noise.stem} noise" if noise else ""
        plot_wer(results, plot, f"{data.resolve().name}{noisy}")
