"""The protocol that every kind of recogniser follows, and the registry of kinds.

docs/guides/recognition/own-recognizer.md shows how to add a kind.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from fusenode.core.envelope import Envelope
from fusenode.core.errors import InputError
from fusenode.core.models import model_kind

if TYPE_CHECKING:
    from typer import Typer

    from fusenode.core.options import Options
    from fusenode.core.sensors import Stream

BUILT_IN = {
    "activity": "fusenode.recognizers.activity.kind:ActivityKind",
    "objects": "fusenode.recognizers.objects.kind:ObjectsKind",
    "speech": "fusenode.recognizers.speech.kind:SpeechKind",
}
ENTRY_POINT_GROUP = "fusenode.recognizers"

RecognizeFile: TypeAlias = Callable[[Path], Iterable[Envelope]]
Base = TypeVar("Base")


class RecognizerKind:
    """One kind of recogniser: how it is trained, run on files, evaluated and run in a node.

    Derive a class from it, and name that class in the entry-point group `fusenode.recognizers`.
    Import slow libraries inside the methods, because the command line and the node's supervisor
    import the class too.

    `train`, `load` and `evaluate` may have further parameters with defaults. Each becomes an
    option of the command, as in Typer: `min_score: float = 0.5` gives `--min-score`.

    Attributes:
        name: The entry point's name. It is also the `kind` of this recogniser's models.
        worker: The `module:Class` of the `RecognizerWorker` that runs a model in a node.
        options: The `module:Class` of the `Options` that its table in a launch file takes.
        reads: The kinds of sensor that it reads, one stream of each. Where it reads a `camera`,
            the user may choose a thermal camera or the fused picture instead.
        needs_model: False if the worker can start with no model and be taught while it runs.
            It then gets `model=None`, and the launch file's folder as `folder`.
        keeps_lessons: True if the worker keeps what it is taught in one file. It then gets that
            file's path as `lessons`. Recordings hold a copy, which a replay's worker gets.
        takes_folders: True if the function from `load` also takes a folder. Its hypotheses should
            then have a field `file`.
    """

    worker = ""
    options = "fusenode.core.options:Options"
    reads: Sequence[str] = ("camera",)
    needs_model = True
    keeps_lessons = False
    takes_folders = False

    def __init__(self, name: str) -> None:
        self.name = name

    def train(self, data: Path, *, output: Path, overwrite: bool) -> None:
        """Trains a model and saves it, for `fusenode train NAME DATA -o MODEL`.

        The docstring of your own method is the command's help text.

        Args:
            data: The folder of examples.
            output: The model's folder, for `save_model`.
            overwrite: Whether the user gave `--overwrite`, for `save_model`.

        Raises:
            InputError: If the examples or the options cannot be used.
        """
        raise self._unsupported("be trained")

    def load(self, model: Path, files: Sequence[Path]) -> RecognizeFile:
        """Loads a model for `fusenode recognize MODEL FILE...`.

        Args:
            model: The model's folder, for `load_model`.
            files: All the files that will be recognised, for checks that need the whole list.

        Returns:
            A function that gives the hypotheses for one file. If it raises InputError, that file
            is reported and the others are still recognised.

        Raises:
            InputError: If the model or the options cannot be used.
        """
        raise self._unsupported("recognise files")

    def evaluate(self, model: Path, data: Path, split: str | None) -> None:
        """Prints a model's scores, for `fusenode evaluate MODEL DATA`.

        Args:
            model: The model's folder.
            data: The folder of labelled examples.
            split: The part of the data that the user chose with `--split`, if any.

        Raises:
            InputError: If the model, the examples or the options cannot be used.
        """
        raise self._unsupported("be evaluated")

    def select_inputs(
        self, model: str | None, names: Sequence[str] | None, streams: Sequence[Stream]
    ) -> list[Stream]:
        """Chooses the streams that the worker reads. By default, it follows `reads`.

        Args:
            model: The model's folder, or None if the worker starts without one.
            names: The launch file's `inputs`, if any: sensors' names, `fused`, or topics.
            streams: What the rig offers, in the launch file's order.

        Returns:
            One stream for each entry of `reads`: the named one, or else the rig's first.

        Raises:
            InputError: If a name is unknown, or is a stream that this kind cannot read.
        """
        from fusenode.core.sensors import first_stream, stream_named

        chosen: dict[str, Stream] = {}
        for name in names or ():
            stream = stream_named(name, streams)
            is_stand_in = stream.kind in ("thermal", "fused") and stream.kind not in self.reads
            role = "camera" if is_stand_in else stream.kind
            if role not in self.reads or role in chosen:
                wanted = " and ".join(f"one {kind}" for kind in self.reads)
                raise InputError(f"{self.name} models read {wanted}; remove the input {name!r}")
            chosen[role] = stream
        return [chosen.get(kind) or first_stream(streams, kind) for kind in self.reads]

    def plan_worker(
        self, options: dict[str, Any], fused: Sequence[str], imagers: Sequence[Mapping[str, Any]]
    ) -> tuple[str, dict[str, Any]]:
        """Chooses the worker for one recogniser. By default, it is `worker` with these options.

        Args:
            options: The keywords for the worker's constructor, including `model` and `inputs`.
            fused: The names of the sensors that the rig fuses. The first gives the view.
            imagers: For each sensor that is aligned to that view, its `name`, its `kind`, and the
                keys of `[fusion]` that concern it.

        Returns:
            The worker's `module:Class`, and its keywords.

        Raises:
            InputError: If the options or the inputs do not suit the model.
        """
        return self.worker, options

    def options_model(self) -> type[Options]:
        """Imports the class that `options` names.

        Raises:
            InputError: If it cannot be imported.
        """
        from fusenode.core.options import Options

        return _import_class(self.options, Options, f"the options of the recogniser {self.name!r}")

    def add_commands(self, app: Typer) -> None:
        """Adds commands of its own to `fusenode`. It is called only for the built-in kinds."""

    def _unsupported(self, action: str) -> InputError:
        return InputError(f"{self.name} models cannot {action}; see that recogniser's manual")


def kind_named(name: str) -> RecognizerKind:
    """Raises InputError if no such kind is installed, or if it fails to import."""
    if not (target := BUILT_IN.get(name) or _installed().get(name)):
        raise InputError(
            f"no installed package offers the recogniser {name!r:.42}; install one that does, "
            f"or choose from {', '.join(kind_names())}"
        )
    return _import_class(target, RecognizerKind, f"the recogniser {name!r}")(name)


def kind_of_model(folder: str | Path) -> RecognizerKind:
    """Raises InputError if the folder is not a model, or if its kind is not installed."""
    name = model_kind(folder)
    if name not in BUILT_IN and name not in _installed():
        raise InputError(
            f"{folder} is a model for {name:.40}, which is unknown here; "
            "install the package that made it, or upgrade fusenode"
        )
    return kind_named(name)


def kind_names() -> list[str]:
    """The built-in kinds, then the installed ones. None of them is imported."""
    return list({**BUILT_IN, **_installed()})


def _installed() -> Mapping[str, str]:
    from importlib.metadata import entry_points  # slow, and built-in kinds do not need it

    return {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}


def _import_class(target: str, base: type[Base], title: str) -> type[Base]:
    try:
        found = pkgutil.resolve_name(target)
    except (Exception, SystemExit) as error:  # another package's code can fail in any way
        reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise InputError(
            f"cannot load {title} from {target} ({reason}); repair or uninstall its package"
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{target} cannot be {title}; derive it from fusenode.{base.__name__}")
    return found
