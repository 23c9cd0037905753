"""What a launch file may say. docs/launch.md explains each key."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from fusenode.capture.profiles import PROFILES
from fusenode.core.secrets import has_reference
from fusenode.imaging.fusion import COLOURINGS, METHODS
from fusenode.recording.options import COMPRESSIONS
from fusenode.runtime.planning.values import (
    Address,
    AnyPath,
    Compression,
    Count,
    File,
    Latency,
    Mask,
    Numbers,
    OwnEndpoint,
    Palette,
    PartName,
    PictureTopic,
    Positive,
    Size,
    SourceName,
    Text,
    Topics,
    VariableName,
    Words,
    one_of,
    suggestion,
)
from fusewire import DEFAULT_ENDPOINT, keys

VERSION = 1
_RESERVED_NAMES = ("node", "packets")


Account = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
OneOrMore = BeforeValidator(lambda one: [one] if isinstance(one, str | int) else one)


def _version(version: int) -> int:
    if version != VERSION:
        raise ValueError(f"this fusenode reads version {VERSION}, not {version}; upgrade it")
    return version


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
    env: dict[VariableName, Text] | None = None
    secret_arguments: bool | None = None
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


class Ir(Camera):
    profile: Annotated[str, one_of(PROFILES)] | None = None


class Mic(Section):
    source: SourceName
    rate_hz: Annotated[int, Field(ge=1000, le=768_000)] | None = None
    channels: Annotated[list[Count], Field(min_length=1), Numbers] | None = None
    latency_ms: Latency | None = None
    seed: Count | None = None
    required: bool = True


class Fusion(Section):
    method: Annotated[str, one_of(METHODS)] = "map"
    colouring: Annotated[str, one_of(COLOURINGS)] = "natural"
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
    compression: Annotated[str, one_of(COMPRESSIONS)] | None = None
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


class Speech(Section):
    learn: bool | None = None
    strictness: Annotated[float, Field(ge=0, le=5)] | None = None


class Objects(Section):
    topic: PictureTopic | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    scales: Annotated[tuple[Positive, Positive], Numbers] | None = None
    colour_weight: Annotated[float, Field(ge=0, le=1)] | None = None
    max_angle_deg: Annotated[float, Field(ge=0, le=180)] | None = None
    intrinsics: Annotated[tuple[Positive, Positive, float, float], Numbers] | None = None


def _host_alone(text: str) -> str:
    if text.count(":") == 1 or "]:" in text:
        raise ValueError("give an address alone, such as 0.0.0.0 or ::; the port goes in `port`")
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
    compression: Compression | None = None  # of the pictures that it sends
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
    endpoint: OwnEndpoint = DEFAULT_ENDPOINT
    listen: Address | None = None
    insecure: bool = False
    users: Annotated[list[Account], OneOrMore] = Field(default=[], max_length=256)
    group: Account | None = None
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
