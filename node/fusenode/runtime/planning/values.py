"""The types of the values in a launch file, which accept the forms that people write."""

import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
)

from fusenode.capture.source_types import absolute_source
from fusenode.core.errors import InputError, suggestion
from fusenode.core.options import split_numbers
from fusenode.core.secrets import has_reference
from fusenode.core.sensors import USUAL_STREAMS
from fusenode.hosts.compressions import CODINGS, RAW
from fusenode.imaging.thermal import Box, ThermalSettings
from fusewire.endpoint import Endpoint
from fusewire.gateway.listeners import check_loopback

MAX_SIDE = 8192
NETWORK_PORT = 7610


def chosen(text: str, choices: Collection[str]) -> str:
    """Returns the choice that `text` names in any letter case, or raises ValueError."""
    if (word := text.strip().lower()) not in choices:
        raise ValueError(f"{text!r} is unknown; {suggestion(word, choices)}")
    return word


def one_of(choices: Collection[str]) -> AfterValidator:
    """Returns a validator that accepts these choices in any letter case."""
    return AfterValidator(lambda text: chosen(text, choices))


def known_keys(table: Any, keys: Collection[str] | None) -> Any:
    """Returns the table with lower-case keys that have underscores for dashes.

    Raises ValueError for a key that is given twice, or is not among `keys`. None allows any key.
    """
    if not isinstance(table, dict):
        return table
    known = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if keys is not None and name not in keys:
            raise ValueError(f"unknown key {key!r}; {suggestion(name, keys)}")
        if name in known:
            raise ValueError(f"{name!r} is given twice; keep one")
        known[name] = value
    return known


def as_list(value: Any) -> Any:
    """Lets a single name or number stand for a list of one."""
    return [value] if isinstance(value, str | int) else value


def _size(value: Any) -> Any:
    if not isinstance(sides := split_numbers(value), list | tuple) or len(sides) != 2:
        raise ValueError(f"{value!r} is not a size; give width and height, as in 640x480")
    return sides


def _box(value: Any) -> Box:
    if isinstance(value, str):
        value = [int(word) if word.isdecimal() else word for word in split_numbers(value)]
    return ThermalSettings(masks=(value,)).masks[0]


def _source(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and has_reference(value):  # it is checked once it is filled in
        return value
    try:
        return absolute_source(str(value), _folder(info)) if type(value) in (int, str) else value
    except InputError:
        if may_be_elsewhere(info):
            return value
        raise


def _file(text: str, info: ValidationInfo) -> str:
    if not Path(path := absolute(text, info)).is_file() and not may_be_elsewhere(info):
        raise ValueError(f"{path} is not a file; check the path")
    return path


def absolute(text: str, info: ValidationInfo) -> str:
    """Returns a path as an absolute one. A relative path starts at the launch file's folder."""
    return str((_folder(info) / Path(text).expanduser()).absolute())


def _folder(info: ValidationInfo) -> Path:
    return Path(info.context["folder"] if info.context else "")


def may_be_elsewhere(info: ValidationInfo) -> bool:
    """Whether the launch has several hosts, so that a path may exist only on another one."""
    return bool(info.context and info.context["has_hosts"])


def _own_endpoint(text: str) -> str:
    check_loopback(Endpoint.parse(text))
    return text


def _network_address(text: str) -> str:
    """Accepts `HOST`, `HOST:PORT` or `tcp://HOST:PORT`."""
    bare = text.strip().removeprefix("tcp://")
    port = "" if re.search(r":\d+$", bare) else f":{NETWORK_PORT}"
    return Endpoint.parse(f"tcp://{bare}{port}").address


def _picture_topic(name: str) -> str:
    """Any other name may be a sensor's, so it is checked when the rig's sensors are known."""
    usual = {stream.name: stream.topic for stream in USUAL_STREAMS.values()}
    return usual.get(name.strip().lower(), name)


OneOrMore = BeforeValidator(as_list)
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_size)]
Count = Annotated[int, Field(ge=0, le=2**31)]
SourceName = Annotated[str, BeforeValidator(_source)]
File = Annotated[str, AfterValidator(_file)]
AnyPath = Annotated[str, AfterValidator(absolute)]
Words = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Palette = Annotated[str, AfterValidator(lambda name: ThermalSettings(name).palette)]
Mask = Annotated[Box, BeforeValidator(_box)]
Topics = Annotated[list[str], OneOrMore]
PartName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")]
Address = Annotated[str, AfterValidator(_network_address)]
Compression = Annotated[str, one_of((*CODINGS, RAW))]
OwnEndpoint = Annotated[str, AfterValidator(_own_endpoint)]
PictureTopic = Annotated[str, AfterValidator(_picture_topic)]
