"""Trains, loads and evaluates activity models for the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusenode.core.models import check_destination, model_settings
from fusenode.core.progress import stage_progress
from fusenode.core.recognizers import RecognizeFile, RecognizerKind
from fusenode.core.sensors import Stream, first_stream
from fusenode.recognizers.report import Plot, check_plot

_BACKBONE = "A Hugging Face name, a folder with such a model, FILE.onnx, or none; {} by default."


class ActivityKind(RecognizerKind):
    worker = "fusenode.recognizers.activity.worker:ActivityWorker"
    reads = ("camera", "microphone")

    def train(
        self,
        data: Annotated[
            Path, Argument(help="A folder laid out as DATA/<label>/<clips>, or with a labels.csv.")
        ],
        *,
        output: Path,
        overwrite: bool,
        video_backbone: Annotated[
            str | None,
            Option(metavar="NAME", help=_BACKBONE.format("microsoft/xclip-base-patch32")),
        ] = None,
        audio_backbone: Annotated[
            str | None, Option(metavar="NAME", help=_BACKBONE.format("openai/whisper-base"))
        ] = None,
        group: Annotated[
            str | None,
            Option(
                metavar="REGEX",
                help="Finds the person or the recording in a clip's name; by default "
                "g07 in a_g07_b.mp4.",
            ),
        ] = None,
        hidden: Annotated[
            list[int] | None,
            Option(metavar="WIDTH", min=1, max=1024, help="Add a variational layer; repeatable."),
        ] = None,
        thermal: Annotated[
            bool, Option("--thermal", help="The clips are from a thermal camera.")
        ] = False,
        cache: Annotated[
            bool, Option(help="Keep the clips' features in ~/.cache/fusenode.")
        ] = True,
    ) -> None:
        """Learn activities from a few clips of each, from video and sound."""
        from fusenode.activity.model import loss_of_labels
        from fusenode.recognizers.activity.cache import default_cache
        from fusenode.recognizers.activity.training import labels_in, train_activity

        check_destination(output, self.name, loss_of_labels(labels_in(data)), overwrite=overwrite)
        with stage_progress() as progress:
            model = train_activity(
                data,
                video_backbone=video_backbone,
                audio_backbone=audio_backbone,
                group=group,
                hidden=hidden or (),
                thermal=thermal,
                cache=default_cache() if cache else None,
                progress=progress,
            )
        model.save(output, overwrite=overwrite)

    def select_inputs(
        self, model: str | None, names: Sequence[str] | None, streams: Sequence[Stream]
    ) -> list[Stream]:
        """By default, a thermal model reads the thermal camera."""
        pictures, sound = super().select_inputs(model, names, streams)
        is_named = {pictures.name, pictures.topic} & set(names or ())
        if model and not is_named and model_settings(model).get("thermal"):
            pictures = first_stream(streams, "thermal")
        return [pictures, sound]

    def load(self, model: Path, files: Sequence[Path]) -> RecognizeFile:
        from fusenode.activity import ActivityModel
        from fusenode.recognizers.activity.recognition import recognize_activity

        loaded = ActivityModel.load(model)
        return lambda file: recognize_activity(loaded, file)

    def evaluate(
        self,
        model: Path,
        data: Path,
        split: str | None,
        unseen: Annotated[
            Path | None, Option(metavar="FOLDER", help="Clips of activities that the model lacks.")
        ] = None,
        plot: Plot = None,
    ) -> None:
        from fusenode.activity import ActivityModel
        from fusenode.recognizers.activity.cache import default_cache
        from fusenode.recognizers.activity.evaluation import evaluate_activity
        from fusenode.recognizers.activity.report import figures_table, plot_outcomes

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
