"""What a launch file may say. docs/launch.md explains each key."""

import difflib
import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from fusenode.capture.kinds import located
from fusenode.capture.profiles import PROFILES
from fusenode.errors import InputError
from fusenode.hosts.compressions import CODINGS, RAW
from fusenode.imaging.options import COLOURINGS, METHODS
from fusenode.imaging.thermal_settings import Box, ThermalSettings
from fusenode.recording.options import COMPRESSIONS
from fusewire import DEFAULT_ENDPOINT, keys, topics
from fusewire.door import check_loopback
from fusewire.endpoint import Endpoint

VERSION = 1
MAX_SIDE = 8192
NETWORK_PORT = 7610
_RESERVED_NAMES = ("node", "packets")


def suggestion(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word, choices, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"


def _one_of(choices: Collection[str]) -> AfterValidator:
    def check(text: str) -> str:
        if (word := text.strip().lower()) not in choices:
            raise ValueError(f"{text!r} is unknown; {suggestion(word, choices)}")
        return word

    return AfterValidator(check)


def _numbers(value: Any) -> Any:
    """Lets "640x480" and "0, 2" stand for lists, as they do on the command line."""
    if isinstance(value, str):
        return re.split(r"\s*[,xX\u00d7]\s*|\s+", value.strip())
    return [value] if isinstance(value, int) else value


def _size(value: Any) -> Any:
    if not isinstance(sides := _numbers(value), list | tuple) or len(sides) != 2:
        raise ValueError(f"{value!r} is not a size; give width and height, as in 640x480")
    return sides


def _box(value: Any) -> Box:
    if isinstance(value, str):
        value = [int(word) if word.isdecimal() else word for word in _numbers(value)]
    return ThermalSettings(masks=(value,)).masks[0]


def _source(value: Any, info: ValidationInfo) -> Any:
    try:
        return located(str(value), _folder(info)) if type(value) in (int, str) else value
    except InputError:
        if _may_be_elsewhere(info):
            return value
        raise


def _file(text: str, info: ValidationInfo) -> str:
    if not Path(path := _absolute(text, info)).is_file() and not _may_be_elsewhere(info):
        raise ValueError(f"{path} is not a file; check the path")
    return path


def _absolute(text: str, info: ValidationInfo) -> str:
    return str((_folder(info) / Path(text).expanduser()).absolute())


def _folder(info: ValidationInfo) -> Path:
    return Path(info.context["folder"] if info.context else "")


def _may_be_elsewhere(info: ValidationInfo) -> bool:
    """A file for several hosts names paths that only one of them has."""
    return bool(info.context and info.context["has_hosts"])


def _own_endpoint(text: str) -> str:
    check_loopback(Endpoint.parse(text))
    return text


def _network_address(text: str) -> str:
    """`HOST`, `HOST:PORT` or `tcp://HOST:PORT`."""
    bare = text.strip().removeprefix("tcp://")
    port = "" if re.search(r":\d+$", bare) else f":{NETWORK_PORT}"
    return Endpoint.parse(f"tcp://{bare}{port}").address


def _version(version: int) -> int:
    if version != VERSION:
        raise ValueError(f"this fusenode reads version {VERSION}, not {version}; upgrade it")
    return version


Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_size)]
Count = Annotated[int, Field(ge=0, le=2**31)]
Positive = Annotated[float, Field(gt=0, le=1e9)]
Latency = Annotated[float, Field(ge=0, le=1000)]
SourceName = Annotated[str, BeforeValidator(_source)]
File = Annotated[str, AfterValidator(_file)]
AnyPath = Annotated[str, AfterValidator(_absolute)]
Words = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
]
Palette = Annotated[str, AfterValidator(lambda name: ThermalSettings(name).palette)]
Mask = Annotated[Box, BeforeValidator(_box)]
Topics = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]
PartName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")]
Address = Annotated[str, AfterValidator(_network_address)]
Compression = Annotated[str, _one_of((*CODINGS, RAW))]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_in_any_case(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        known = {}
        for key, value in table.items():
            name = key.lower().replace("-", "_")
            if name not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {suggestion(name, cls.model_fields)}")
            if name in known:
                raise ValueError(f"{name!r} is given twice; keep one")
            known[name] = value
        return known


class Camera(Section):
    source: SourceName | None = None
    command: Words | None = None
    size: Size | None = None
    rate_hz: Annotated[float, Field(ge=0.001, le=1000)] | None = None
    format: str | None = None
    exposure_ms: Positive | None = None
    latency_ms: Latency | None = None
    seed: Count | None = None
    required: bool = True

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.source is None) == (self.command is None):
            raise ValueError("give either 'source' or 'command'")
        return self


class Ir(Camera):
    profile: Annotated[str, _one_of(PROFILES)] | None = None


class Mic(Section):
    source: SourceName
    rate_hz: Annotated[int, Field(ge=1000, le=768_000)] | None = None
    channels: Annotated[list[Count], Field(min_length=1), BeforeValidator(_numbers)] | None = None
    latency_ms: Latency | None = None
    seed: Count | None = None
    required: bool = True


class Fusion(Section):
    method: Annotated[str, _one_of(METHODS)] = "map"
    colouring: Annotated[str, _one_of(COLOURINGS)] = "natural"
    calibration: File | None = None
    align: bool = True
    reference: File | None = None
    output_size: Size | None = None
    palette: Palette = "auto"
    masks: tuple[Mask, ...] = Field(default=(), max_length=64)
    threads: int = Field(default=1, ge=1, le=64)
    latency_budget_ms: float | None = Field(default=None, ge=0, le=1000)


class Record(Section):
    path: AnyPath
    overwrite: bool | None = None
    topics: Topics | None = None
    compression: Annotated[str, _one_of(COMPRESSIONS)] | None = None
    split_mb: Positive | None = None
    split_s: Positive | None = None
    max_total_mb: Positive | None = None
    drop_oldest: bool | None = None
    keep_free_mb: Annotated[float, Field(ge=0, le=1e9)] | None = None
    around: Topics | None = None
    pre_roll_s: Annotated[float, Field(ge=0, le=3600)] | None = None
    post_roll_s: Annotated[float, Field(ge=0, le=86_400)] | None = None

    @model_validator(mode="after")
    def _can_drop(self) -> Self:
        if self.drop_oldest and not (self.max_total_mb or self.split_mb or self.split_s):
            raise ValueError("drop_oldest needs max_total_mb, split_mb or split_s; give one")
        return self


def _picture_topic(name: str) -> str:
    short = {t.partition("/")[0]: t for t in (topics.CAMERA, topics.IR, topics.FUSED, topics.DEPTH)}
    if "/" not in name and name.strip().lower() not in short:
        raise ValueError(f"{name!r} is unknown; {suggestion(name, short)}")
    topics.check_name(topic := short.get(name.strip().lower(), name))
    return topic


class Speech(Section):
    learn: bool | None = None
    strictness: Annotated[float, Field(ge=0, le=5)] | None = None


class Objects(Section):
    topic: Annotated[str, AfterValidator(_picture_topic)] | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    scales: Annotated[tuple[Positive, Positive], BeforeValidator(_numbers)] | None = None
    colour_weight: Annotated[float, Field(ge=0, le=1)] | None = None
    max_angle_deg: Annotated[float, Field(ge=0, le=180)] | None = None
    intrinsics: (
        Annotated[tuple[Positive, Positive, float, float], BeforeValidator(_numbers)] | None
    ) = None


def _host_alone(text: str) -> str:
    if ":" in text:
        raise ValueError("give an IPv4 address alone, such as 0.0.0.0; the port goes in `port`")
    return text.strip()


class Viewer(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    listen: Annotated[str, AfterValidator(_host_alone)] | None = None
    names: Topics | None = None
    note: Annotated[str, Field(max_length=1000)] | None = None


class Plugin(BaseModel):
    """Its other keys go to the class's constructor."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    use: str


class Host(Section):
    address: Address
    key: Annotated[str, AfterValidator(keys.parse)] | None = None
    runs: Topics | None = None
    compression: Compression = "jpeg"  # of the pictures that it sends
    compression_to: dict[PartName, Compression] = {}


class Rig(Section):
    models: list[AnyPath] = Field(default=[], max_length=16)
    camera: Camera | None = None
    ir: Ir | None = None
    mic: Mic | None = None
    fusion: Fusion | None = None
    objects: Objects | None = None
    speech: Speech | None = None
    record: Record | None = None
    viewer: Viewer | None = None
    sources: dict[PartName, Plugin] = Field(default={}, max_length=64)
    workers: dict[PartName, Plugin] = Field(default={}, max_length=64)


class Launch(Rig):
    """Its own tables are the rig with no name."""

    version: Annotated[int, AfterValidator(_version)] = VERSION
    endpoint: Annotated[str, AfterValidator(_own_endpoint)] = DEFAULT_ENDPOINT
    listen: Address | None = None
    insecure: bool = False
    state: AnyPath | None = None
    loop: bool = False
    duration_s: Positive | None = None
    wait_for: Topics = []
    rigs: dict[PartName, Rig] = Field(default={}, max_length=16)
    hosts: dict[PartName, Host] = Field(default={}, max_length=16)

    @property
    def all_rigs(self) -> dict[str, Rig]:
        return {"": self, **self.rigs}

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        names = [*_RESERVED_NAMES, *self.rigs, *self.hosts]
        if taken := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{taken[0]!r} is taken; give each rig and host a name of its own")
        return self

    @model_validator(mode="after")
    def _hosts_know_each_other(self) -> Self:
        for name, host in self.hosts.items():
            if not (host.key or self.insecure):
                raise ValueError(f"hosts.{name}.key is missing; `fusenode keys` prints it there")
            if host.key and sum(other.key == host.key for other in self.hosts.values()) > 1:
                raise ValueError(f"hosts.{name}.key is another's too; each host makes its own")
            for other in host.compression_to.keys() - self.hosts.keys():
                hint = suggestion(other, self.hosts)
                raise ValueError(f"hosts.{name}.compression_to: {other!r} is no host; {hint}")
        return self
