"""The tables of a launch file that describe a single sensor or part.

The docstring below each key is its description in the launch-file reference.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationInfo,
    model_validator,
)

from fusenode.capture.profiles import PROFILES
from fusenode.core.errors import InputError, suggestion
from fusenode.core.options import Numbers, Options, Positive
from fusenode.core.recognizers import kind_named, kind_of_model
from fusenode.core.secrets import has_reference
from fusenode.core.sensors import Stream
from fusenode.imaging.fusion import COLOURINGS, METHODS
from fusenode.imaging.thermal import INSPECTION, UNITS, Radiometry
from fusenode.runtime.planning import values
from fusenode.runtime.planning.values import known_keys, one_of


class Section(Options):
    """A table whose keys may be in any letter case, and may have dashes for underscores."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, table: Any) -> Any:
        is_open = cls.model_config.get("extra") == "allow"
        return known_keys(table, None if is_open else cls.model_fields)


class Sensor(Section):
    """The keys that every kind of sensor takes."""

    kind: str
    """`camera`, `thermal`, `depth` or `microphone`. `[camera]`, `[ir]` and `[mic]` imply it."""
    source: values.SourceName | None = None
    """A device, a URL, a media file, an image folder, `BAG#TOPIC`, or `sim` for the simulator."""
    latency_ms: Annotated[float, Field(ge=0, le=1000)] | None = None
    """The sensor's own delay in milliseconds, which is subtracted from its stamps."""
    seed: values.Count | None = None
    """The random seed of the simulator."""
    required: bool = True
    """With `false`, the node starts even while this sensor is missing."""
    external: bool | None = None
    """With `true`, a plug-in or another program publishes it, and the table needs only `kind`."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.external:
            if others := sorted(self.model_fields_set - {"kind", "external"}):
                raise ValueError(f"an external sensor takes only 'kind'; remove {others[0]!r}")
        else:
            self._check_origin()
        return self

    def _check_origin(self) -> None:
        if self.source is None:
            raise ValueError("'source' is missing; name a device, a URL or a file")


class CameraTable(Sensor):
    """A camera for visible or near-infrared light. It publishes NAME/image."""

    kind: Annotated[str, one_of(["camera"])] = "camera"
    """The kind of sensor."""
    command: values.Words | None = None
    """A program that writes frames to its standard output, in place of `source`."""
    env: dict[values.VariableName, values.Text] | None = None
    """Further environment variables for `command`. They may hold secrets."""
    secret_arguments: bool | None = None
    """With `true`, `command` may hold secrets, although every user of the machine can read them."""
    size: values.Size | None = None
    """The width and height in pixels, as `"640x480"` or `[640, 480]`."""
    rate_hz: Annotated[float, Field(ge=0.001, le=1000)] | None = None
    """The frames per second of a device, image files, the simulator, or a bare video stream."""
    format: str | None = None
    """A device's FOURCC, such as `MJPG`, or FFmpeg's name for the format of a command."""
    exposure_ms: Positive | None = None
    """A device's fixed exposure time in milliseconds. It turns automatic exposure off."""
    bits: Annotated[int, Field(ge=8, le=16)] | None = None
    """How many of a file's or a bag's 16 bits a visible camera uses. By default, it is inferred."""

    def _check_origin(self) -> None:
        if (self.source is None) == (self.command is None):
            raise ValueError("give either 'source' or 'command'")

    @model_validator(mode="after")
    def _keeps_counts(self) -> Self:
        if self.bits and self.kind != "camera":
            raise ValueError(f"a {self.kind} camera keeps all its bits; remove 'bits'")
        return self

    @model_validator(mode="after")
    def _passes_secrets_safely(self) -> Self:
        if not self.command and (self.env or self.secret_arguments):
            raise ValueError("'env' and 'secret_arguments' are for a command; remove them")
        if any(map(has_reference, self.command or ())) and not self.secret_arguments:
            raise ValueError(
                "every user of this machine can read a command's arguments; "
                "pass the secret in 'env', or accept that with secret_arguments = true"
            )
        return self


class Thermal(CameraTable):
    """A thermal camera. It publishes NAME/image."""

    kind: Annotated[str, one_of(["thermal"])] = "thermal"
    """The kind of sensor."""
    profile: Annotated[str, one_of(PROFILES)] | None = None
    """The model of a camera that sends raw counts: `lepton`, `boson`, `p2pro` or `tc001`."""
    scale: Positive | None = None
    """A pixel's temperature is its value times `scale`, plus `offset`."""
    offset: float | None = None
    """See `scale`. For counts of 0.04 K, give `scale = 0.04` and `offset = -273.15`."""
    unit: Annotated[str, one_of(UNITS)] | None = None
    """The unit of that temperature, or of float pixels: `celsius`, `kelvin` or `fahrenheit`. By
    default, it is `celsius` if there is an `offset`, and otherwise the values must show it."""
    emissivity: Annotated[float, Field(gt=0, le=1)] | None = None
    """The emissivity of the surfaces. By default, it is what a FLIR file states, and other sources
    are not corrected."""
    reflected_celsius: Annotated[float, Field(gt=-273.15, le=3000)] | None = None
    """The apparent temperature of what the surfaces reflect. By default, it is what a FLIR file
    states, or 20."""

    @property
    def radiometry(self) -> dict[str, Any]:
        """Those of the keys that are fields of a `Radiometry`, if they are given."""
        return self.model_dump(include={key.name for key in fields(Radiometry)}, exclude_none=True)


class Depth(CameraTable):
    """A depth camera. It publishes NAME/image, in 16-bit millimetres or in float metres."""

    kind: Annotated[str, one_of(["depth"])] = "depth"
    """The kind of sensor."""
    intrinsics: Annotated[tuple[Positive, Positive, float, float], Numbers] | None = None
    """The camera's fx, fy, cx and cy, in pixels. By default, a bag's `camera_info` gives them."""


class MicrophoneTable(Sensor):
    """A microphone. It publishes NAME/audio."""

    kind: Annotated[str, one_of(["microphone"])] = "microphone"
    """The kind of sensor."""
    source: values.SourceName | None = None
    """A device or `default`, a URL, a media file, `BAG#TOPIC`, or `sim` for the simulator."""
    rate_hz: Annotated[int, Field(ge=1000, le=768_000)] | None = None
    """The samples per second of a device, the simulator, or sound in a bag."""
    channels: Annotated[list[values.Count], Field(min_length=1), Numbers] | None = None
    """The channels to keep, counted from 0."""


SENSOR_TABLES: dict[str, type[Sensor]] = {
    table.model_fields["kind"].default: table
    for table in (CameraTable, Thermal, Depth, MicrophoneTable)
}


def _sensor_of_its_kind(table: Any, info: ValidationInfo) -> Any:
    if not isinstance(table, dict):
        return table
    if "kind" not in (table := known_keys(table, None)):
        raise ValueError(f"'kind' is missing; choose from {', '.join(SENSOR_TABLES)}")
    kind = values.chosen(str(table["kind"]), SENSOR_TABLES)
    return SENSOR_TABLES[kind].model_validate(table, context=info.context)


NamedSensor = Annotated[SerializeAsAny[Sensor], BeforeValidator(_sensor_of_its_kind)]


class FusedSensor(Section):
    """How one of fusion's inputs, other than the first, is aligned and read."""

    calibration: values.File | None = None
    """A file from `fusenode calibrate` with this sensor as the IR, to start aligning from."""
    align: bool | None = None
    """Whether to find its alignment, and to keep refining it. By default, `[fusion]` decides."""
    palette: values.Palette | None = None
    """How a thermal camera draws heat. By default, it is recognised."""
    masks: Annotated[tuple[values.Mask, ...], Field(max_length=64)] | None = None
    """Boxes of its picture to ignore, each as x, y, width and height in its pixels."""


class Fusion(Section):
    """How pictures are fused. Fusion runs whenever there is a camera or a thermal camera."""

    inputs: Annotated[values.Topics, Field(min_length=1)] | None = None
    """Up to four sensors to fuse. The first gives the view and the colour. By default, they are the
    first camera and the first thermal camera."""
    method: Annotated[str, one_of(METHODS)] = "map"
    """The estimator: `map`, `ml`, `average` or `select`."""
    colouring: Annotated[str, one_of((*COLOURINGS, INSPECTION))] = "natural"
    """`natural` keeps the camera's colours, and `warm` tints what is hot. `inspection` draws the
    temperatures in a palette, with the camera's detail and a scale."""
    span_celsius: Annotated[tuple[float, float], Numbers] | None = None
    """The lowest and highest temperature of `inspection`. By default, they follow the scene."""
    calibration: values.File | None = None
    """A file from `fusenode calibrate`, as the thermal camera's alignment to start from."""
    align: bool = True
    """Whether to find the alignment of the pictures, and to keep refining it."""
    reference: values.File | None = None
    """A clear picture of the scene, as the prior of the method `map`."""
    output_size: values.Size | None = None
    """The fused picture's width and height in pixels. By default, they are the camera's."""
    palette: values.Palette = "auto"
    """How the thermal camera draws heat, such as `white-hot` or `black-hot`."""
    masks: tuple[values.Mask, ...] = Field(default=(), max_length=64)
    """Boxes of the thermal picture to ignore, each as x, y, width and height in its pixels."""
    threads: int = Field(default=1, ge=1, le=64)
    """The number of threads that fuse each picture."""
    latency_budget_ms: float | None = Field(default=None, ge=0, le=1000)
    """How long a camera frame may wait for its thermal frame, in milliseconds. By default, it is
    50 more than the thermal camera's recent delay."""
    sensors: Annotated[dict[values.PartName, FusedSensor], Field(max_length=64)] | None = None
    """Settings for single inputs, by name. The `calibration`, `palette` and `masks` above are for
    the first thermal camera, or for the second input if none is thermal."""

    @model_validator(mode="after")
    def _span_is_usable(self) -> Self:
        if self.span_celsius and self.span_celsius[0] >= self.span_celsius[1]:
            raise ValueError("the span does not rise; give the lower temperature first")
        return self

    @property
    def picture_options(self) -> dict[str, Any]:
        """The keys that concern the fused picture, and no single input."""
        keys = {"method", "colouring", "span_celsius", "reference", "output_size", "threads"}
        return self.model_dump(include=keys)

    @property
    def calibrations(self) -> list[str]:
        """The paths of all calibration files."""
        further = (table.calibration for table in (self.sensors or {}).values())
        return [path for path in (self.calibration, *further) if path]

    def settings_of(self, others: Sequence[Stream]) -> list[dict[str, Any]]:
        """Returns the fields of an `ImagerSettings` for each input that is aligned to the first.

        Raises InputError if the settings need an input that is not among them.
        """
        own, names = self.sensors or {}, [stream.name for stream in others]
        if unknown := [name for name in own if name not in names]:
            hint = suggestion(unknown[0], names)
            raise InputError(f"{unknown[0]!r} is not an input that fusion aligns; {hint}")
        for stream in others:
            if stream.kind != "thermal" and stream.name in own and own[stream.name].palette:
                raise InputError(f"the input {stream.name!r} is not thermal; remove its palette")
        main = next((stream for stream in others if stream.kind == "thermal"), others[0])
        if self.colouring == INSPECTION and main.kind != "thermal":
            raise InputError("the colouring inspection draws temperatures; add a thermal camera")
        shared = self.model_dump(include={"calibration", "palette", "masks"})
        return [
            {"name": stream.name, "kind": stream.kind, "align": self.align}
            | (shared if stream is main else {})
            | own.get(stream.name, FusedSensor()).model_dump(exclude_none=True)
            for stream in others
        ]


class RecognizerOptions(Section):
    """A table whose further keys are the options of a kind of recogniser."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        """The further keys, as keyword arguments for the recogniser's worker."""
        return dict(self.model_extra or {})

    def _validate_options(self, kind: str) -> Self:
        options_model = kind_named(kind).options_model()
        known_keys(self.options, [*type(self).model_fields, *options_model.model_fields])
        valid = options_model.model_validate(self.options).model_dump(exclude_none=True)
        self.__pydantic_extra__ = valid
        return self


class Recognizer(RecognizerOptions):
    """A recogniser. It publishes NAME/hypothesis. Further keys are the options of its kind."""

    model: values.AnyPath | None = None
    """The model's folder, from `fusenode train`."""
    inputs: Annotated[values.Topics, Field(min_length=1)] | None = None
    """What it reads: sensors' names, `fused`, or topics. By default, it reads the first sensor
    of each kind that it needs."""
    kind: str | None = None
    """Needed only without a `model`: `objects` starts a recogniser that is taught while it runs."""

    @model_validator(mode="after")
    def _fits_its_model(self, info: ValidationInfo) -> Self:
        if not self.model:
            if not self.kind or kind_named(self.kind).needs_model:
                raise ValueError("'model' is missing; name a folder from `fusenode train`")
            return self._validate_options(self.kind)
        try:
            kind = kind_of_model(self.model).name
        except InputError:
            if values.may_be_elsewhere(info):
                return self
            raise
        if self.kind not in (None, kind):
            raise ValueError(f"{self.model} is a model for {kind}; correct or remove 'kind'")
        return self._validate_options(kind)


class Objects(RecognizerOptions):
    """Options for the object model in `models`. With no such model, one can be taught live."""

    topic: values.PictureTopic | None = None
    """What it reads: a sensor's name, `fused`, or a topic."""

    @model_validator(mode="after")
    def _has_valid_options(self) -> Self:
        return self._validate_options("objects")


class Speech(RecognizerOptions):
    """Options for the speech model in `models`."""

    @model_validator(mode="after")
    def _has_valid_options(self) -> Self:
        return self._validate_options("speech")


def _without_port(text: str) -> str:
    if text.count(":") == 1 or "]:" in text:
        raise ValueError("give an address alone, such as 0.0.0.0 or ::; the port goes in `port`")
    return text.strip()


class ViewerTable(Section):
    """Serves the web page."""

    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    """The page's TCP port. By default, it is 7680, or any free port if that one is taken."""
    listen: Annotated[str, AfterValidator(_without_port)] | None = None
    """An address to serve other machines on, such as `0.0.0.0`."""
    names: values.Topics | None = None
    """Further host names under which browsers may open the page."""
    note: Annotated[str, Field(max_length=1000)] | None = None
    """A text to show on the page."""


class Plugin(BaseModel):
    """Your own source or worker. Further keys are passed to its constructor."""

    model_config = ConfigDict(
        frozen=True, extra="allow", defer_build=True, use_attribute_docstrings=True
    )

    use: str
    """`package.module:Class`, installed or beside the launch file, or an entry point's name."""
