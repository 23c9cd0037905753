"""A whole launch file: its rigs, its hosts and its top-level keys.

The docstring below each key is its description in the launch-file reference.
"""

from dataclasses import fields
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from fusenode.core.errors import suggestion
from fusenode.core.options import Positive
from fusenode.recording.options import COMPRESSIONS, RecordOptions
from fusenode.runtime.planning import alarm_tables, tables, values
from fusenode.runtime.planning.tables import Section
from fusenode.runtime.planning.values import PartName
from fusewire import DEFAULT_ENDPOINT, keys

VERSION = 1
SHORT_SENSOR_TABLES = ("camera", "ir", "mic")
RULES_TABLES = ("zones", "rules", "webhook", "mqtt")  # The part `rules` takes them all.
_RESERVED_PREFIXES = ("node", "packets")
_BUILT_IN_NAMES = (
    *("alignment", "coder", "fused", "fusion", "models"),
    *("record", "recorder", "replay", "viewer"),
)


def _supported_version(version: int) -> int:
    if version != VERSION:
        raise ValueError(f"this fusenode reads version {VERSION}, not {version}; upgrade it")
    return version


def _record_table(table: Any, info: ValidationInfo) -> Any:
    """Accepts the same spellings in [record] as in the other tables."""
    table = values.known_keys(table, [key.name for key in fields(RecordOptions)])
    for key, value in table.items() if isinstance(table, dict) else ():
        if key == "path" and isinstance(value, str):
            table[key] = values.absolute(value, info)
        elif key == "compression":
            table[key] = values.chosen(str(value), COMPRESSIONS)
        elif key in ("topics", "around"):
            table[key] = values.as_list(value)
    return table


def _can_drop_files(record: RecordOptions) -> RecordOptions:
    if record.drop_oldest and not (record.max_total_mb or record.split_mb or record.split_s):
        raise ValueError("drop_oldest needs max_total_mb, split_mb or split_s; give one")
    return record


Record = Annotated[RecordOptions, BeforeValidator(_record_table), AfterValidator(_can_drop_files)]


class Host(Section):
    """One of several machines that share a launch file."""

    address: values.Address
    """Where the other hosts reach it, as `HOST` or `HOST:PORT`. The default port is 7610."""
    key: Annotated[str, AfterValidator(keys.parse)] | None = None
    """Its public key, which `fusenode keys` prints on that machine."""
    runs: values.Topics | None = None
    """The sensors, recognisers, other tables and rigs that it runs. By default, it runs whatever
    no other host names."""
    compression: values.Compression | None = None
    """How it compresses the pictures that it sends: `jpeg`, `lossless` or `none`. By default,
    pictures that the other host records are lossless, and the rest are JPEG."""
    compression_to: dict[PartName, values.Compression] = Field(default={})
    """The compression for single hosts, as in `{desk = "lossless"}`."""


class Rig(Section):
    """Sensors that see one scene, and the parts that read them."""

    sensors: dict[PartName, tables.NamedSensor] = Field(default={}, max_length=64)
    """The sensors, by name."""
    recognizers: dict[PartName, tables.Recognizer] = Field(default={}, max_length=64)
    """The recognisers, by name."""
    camera: tables.CameraTable | None = None
    """The short form of the camera that is named `camera`."""
    ir: tables.Thermal | None = None
    """The short form of the thermal camera that is named `ir`."""
    mic: tables.MicrophoneTable | None = None
    """The short form of the microphone that is named `mic`."""
    models: list[values.AnyPath] = Field(default=[], max_length=16)
    """Model folders. Each is the short form of a recogniser that is named after its kind."""
    objects: tables.Objects | None = None
    """Options for the object model in `models`."""
    speech: tables.Speech | None = None
    """Options for the speech model in `models`."""
    fusion: tables.Fusion | None = None
    """How pictures are fused."""
    zones: dict[alarm_tables.Name, alarm_tables.Zone] = Field(default={}, max_length=64)
    """Parts of the picture, by name."""
    rules: dict[alarm_tables.Name, alarm_tables.Rule] = Field(default={}, max_length=64)
    """What raises an alarm, by name."""
    webhook: alarm_tables.Webhook | None = None
    """Posts alarms to a URL."""
    mqtt: alarm_tables.Mqtt | None = None
    """Publishes alarms to an MQTT broker."""
    clips: alarm_tables.Clips | None = None
    """Keeps a video of each alarm."""
    record: Record | None = None
    """Records the sensors and the results."""
    viewer: tables.ViewerTable | None = None
    """Serves the web page."""
    sources: dict[PartName, tables.Plugin] = Field(default={}, max_length=64)
    """Your own sources, by name."""
    workers: dict[PartName, tables.Plugin] = Field(default={}, max_length=64)
    """Your own workers, by name."""

    @property
    def all_sensors(self) -> dict[str, tables.Sensor]:
        """The sensors by name: those in the short form first, and then the others in order."""
        short = {name: table for name in SHORT_SENSOR_TABLES if (table := getattr(self, name))}
        return short | self.sensors

    @property
    def has_rules_part(self) -> bool:
        return any(getattr(self, table) for table in RULES_TABLES)

    @model_validator(mode="after")
    def _rules_name_zones(self) -> Self:
        for name, rule in self.rules.items():
            if rule.zone is not None and rule.zone not in self.zones:
                hint = suggestion(rule.zone, self.zones) if self.zones else "add it under [zones]"
                raise ValueError(f"rules.{name}.zone: there is no zone {rule.zone!r}; {hint}")
        return self

    @model_validator(mode="after")
    def _parts_have_usable_names(self) -> Self:
        taken = {*_RESERVED_PREFIXES, *_BUILT_IN_NAMES, *self.sources, *self.workers}
        taken.update(name for name in SHORT_SENSOR_TABLES if getattr(self, name))
        for group, names in (("sensors", self.sensors), ("recognizers", self.recognizers)):
            for name in names:
                if name in taken or name.startswith("-"):
                    problem = "is taken" if name in taken else "starts with a dash"
                    raise ValueError(f"{group}.{name}: this name {problem}; choose another")
                taken.add(name)
        return self


class Launch(Rig):
    """A whole launch file. Its top-level tables form the rig that has no name."""

    version: Annotated[int, AfterValidator(_supported_version)] = VERSION
    """The version of the launch-file format."""
    endpoint: values.OwnEndpoint = DEFAULT_ENDPOINT
    """The address at which programs on this machine connect to the node."""
    listen: values.Address | None = None
    """An address at which other machines may connect, as `HOST` or `HOST:PORT`."""
    insecure: bool = False
    """With `true`, other machines need no key, so anybody may watch, listen and publish."""
    users: Annotated[list[values.Text], values.OneOrMore] = Field(default=[], max_length=256)
    """Further users of this machine who may connect, by name or by number."""
    group: values.Text | None = None
    """A group of this machine whose members may connect, by name or by number."""
    state: values.AnyPath | None = None
    """The folder in which the node keeps what it learns, such as the alignment."""
    loop: bool = False
    """Whether to play files over and over."""
    duration_s: Positive | None = None
    """Stop after this many seconds."""
    wait_for: values.Topics = Field(default=[])
    """Topics that must have a subscriber before the run starts."""
    rigs: dict[PartName, Rig] = Field(default={}, max_length=16)
    """Further rigs, by name. The topics of each start with its name."""
    hosts: dict[PartName, Host] = Field(default={}, max_length=16)
    """The machines that share this file, by name."""

    @property
    def all_rigs(self) -> dict[str, Rig]:
        """The rigs by name, with the top-level one under the empty name."""
        return {"": self, **self.rigs}

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        names = [*_RESERVED_PREFIXES, *self.rigs, *self.hosts]
        if taken := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{taken[0]!r} is taken; give each rig and host a name of its own")
        return self

    @model_validator(mode="after")
    def _hosts_know_each_other(self) -> Self:
        for name, host in self.hosts.items():
            if not (host.key or self.insecure):
                raise ValueError(f"hosts.{name}.key is missing; `fusenode keys` prints it there")
            if host.key and sum(other.key == host.key for other in self.hosts.values()) > 1:
                raise ValueError(f"hosts.{name}.key is used twice; make a key on each host")
            for other in host.compression_to.keys() - self.hosts.keys():
                hint = suggestion(other, self.hosts)
                raise ValueError(f"hosts.{name}.compression_to: there is no host {other!r}; {hint}")
        return self
