"""The tables of a launch file that concern zones, rules, and what is done with alarms.

The docstring below each key is its description in the launch-file reference.
"""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fusenode.core.options import Positive
from fusenode.events.names import checked_name
from fusenode.events.zones.outline import Points, checked_points
from fusenode.runtime.planning import values
from fusenode.runtime.planning.tables import Section

CONDITION_KEYS = ("object", "above_celsius", "below_celsius", "activity", "intent", "unwell")
_MQTT_PORT, _MQTT_TLS_PORT = 1883, 8883


def _bare_host(text: str) -> str:
    if text.startswith("${"):  # a secret, which is filled in later
        return text
    if "://" in text or "@" in text or text.count(":") == 1 or not text.strip():
        raise ValueError("give a name or an address alone; the port and the login have own keys")
    return text.strip().strip("[]")


def _discovery_prefix(value: Any) -> Any:
    return {True: "homeassistant", False: None}[value] if isinstance(value, bool) else value


Name = Annotated[str, AfterValidator(checked_name)]
Names = Annotated[list[values.Text], Field(min_length=1, max_length=256), values.OneOrMore]
Celsius = Annotated[float, Field(gt=-273.15, le=5000)]
Seconds = Annotated[float, Field(ge=0, le=86_400)]
QueueLength = Annotated[int, Field(ge=2, le=100_000)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
TopicPrefix = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+(/[A-Za-z0-9_-]+)*$")]


class Zone(Section):
    """A part of the fused picture. Its name may be any text of up to 40 characters."""

    points: Annotated[Points, BeforeValidator(checked_points)]
    """Its corners in order, each as x and y. They are shares of the picture, from the top left."""


class Rule(Section):
    """Raises an alarm while all its conditions hold. Of a list of names, any one is enough."""

    object: Names | None = None
    """A condition: an object with this label is seen, with its foot point in the zone."""
    above_celsius: Celsius | None = None
    """A condition: the zone's hottest pixel is above this temperature."""
    below_celsius: Celsius | None = None
    """A condition: the zone's coldest pixel is below this temperature."""
    activity: Names | None = None
    """A condition: this activity is going on."""
    intent: Names | None = None
    """A condition: a command with this intent was spoken within the last five seconds."""
    unwell: Names | None = None
    """A condition: the part with this name is out of order."""
    zone: str | None = None
    """Where the object or the temperature must be. By default, it is the whole picture."""
    for_s: Seconds = 0
    """How long the conditions must hold before the alarm starts."""
    cooldown_s: Seconds = 3
    """How long they must be absent before it ends. A return within this time is the same alarm."""
    per_object: bool = True
    """Whether objects that are seen side by side have an alarm each. With `false`, one alarm lasts
    for as long as any is there."""
    min_score: Annotated[float, Field(ge=0, le=1)] = 0
    """The lowest score or confidence at which an object, an activity or a command counts."""
    recognizers: Annotated[list[values.PartName], Field(min_length=1), values.OneOrMore] | None = (
        None
    )
    """Whose NAME/hypothesis to read. By default, it is every recogniser that knows the label."""

    @property
    def conditions(self) -> dict[str, Any]:
        return self.model_dump(include=set(CONDITION_KEYS), exclude_none=True)

    @model_validator(mode="after")
    def _has_conditions(self) -> Self:
        if not self.conditions:
            raise ValueError(f"it has no condition; add one of {', '.join(CONDITION_KEYS)}")
        if self.zone and self.conditions.keys() <= {"activity", "intent", "unwell"}:
            raise ValueError("only objects and temperatures have a place; remove 'zone'")
        return self


class Webhook(Section):
    """Posts each alarm's start and end as JSON. Its values may hold secrets."""

    url: str
    """An `http://` or `https://` address. It may have a login, as in `https://USER:PASS@HOST`."""
    headers: dict[HeaderName, values.Text] = Field(default={}, max_length=32)
    """Further HTTP headers, as in `{Authorization = "Bearer ${env:TOKEN}"}`."""
    ca_file: values.File | None = None
    """The certificates to trust for `https://`. By default, they are the system's."""
    max_queued: QueueLength = 10_000
    """How many messages may wait. Beyond that, the oldest are dropped and counted."""


class Mqtt(Section):
    """Publishes alarms to an MQTT 5 broker. Its values may hold secrets."""

    host: Annotated[str, AfterValidator(_bare_host)]
    """The broker's name or address."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """Its port. By default, it is 1883, or 8883 with TLS."""
    username: values.Text | None = None
    """The user to log in as."""
    password: values.Text | None = None
    """That user's password, as in `"${file:mqtt-password}"`."""
    tls: bool | None = None
    """Whether to encrypt, and verify the broker. It is on with port 8883 or with a file below."""
    ca_file: values.File | None = None
    """The certificates to trust. By default, they are the system's."""
    cert_file: values.File | None = None
    """The node's own certificate, if the broker asks for one."""
    key_file: values.File | None = None
    """That certificate's private key, unless it is in the same file."""
    name: Name | None = None
    """The node's name in topics and in Home Assistant. By default, it is made of the machine's
    name, the launch file's and the rig's."""
    snapshot: bool = True
    """Whether to publish a picture with each alarm."""
    discovery: Annotated[TopicPrefix | None, BeforeValidator(_discovery_prefix)] = "homeassistant"
    """Home Assistant's discovery prefix, or `false` to announce nothing."""
    max_queued: QueueLength = 10_000
    """How many messages may wait. Beyond that, the oldest are dropped and counted."""

    @property
    def connection(self) -> dict[str, Any]:
        """The keys `tls` and `port`, with their defaults filled in."""
        is_implied = bool(self.ca_file or self.cert_file) or self.port == _MQTT_TLS_PORT
        tls = is_implied if self.tls is None else self.tls
        return {"tls": tls, "port": self.port or (_MQTT_TLS_PORT if tls else _MQTT_PORT)}

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.password and not self.username:
            raise ValueError("a password needs a 'username'; add it")
        if self.key_file and not self.cert_file:
            raise ValueError("a key needs its 'cert_file'; add it")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("certificates are only for TLS; remove them, or remove 'tls'")
        return self


class Clips(Section):
    """Keeps a video with sound, a thumbnail and the JSON of each alarm."""

    folder: values.AnyPath
    """Where to keep them. Other files in this folder are neither counted nor deleted."""
    pre_roll_s: Annotated[float, Field(ge=0, le=60)] = 5
    """The seconds of video before an alarm's start."""
    post_roll_s: Annotated[float, Field(ge=0, le=3600)] = 3
    """The least number of seconds after its end."""
    max_length_s: Annotated[float, Field(ge=1, le=86_400)] = 300
    """A video ends this long after its alarm was raised, even if the alarm goes on."""
    max_age_days: Positive = 30
    """Alarms are deleted at this age."""
    max_total_mb: Positive = 2000
    """The oldest alarms are deleted while all together are larger than this."""
    max_side: Annotated[int, Field(ge=64, le=values.MAX_SIDE)] = 960
    """Pictures that are wider or higher than this many pixels are scaled down."""
    rate_hz: Annotated[float, Field(ge=1, le=120)] = 15
    """The most frames a second."""
