"""The kinds of value in a launch file, in the forms that people write them."""

import difflib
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

from fusenode.capture.kinds import located
from fusenode.core.errors import InputError
from fusenode.core.secrets import has_reference
from fusenode.hosts.compressions import CODINGS, RAW
from fusenode.imaging.thermal import Box, ThermalSettings
from fusewire import topics
from fusewire.endpoint import Endpoint
from fusewire.gateway.door import check_loopback

MAX_SIDE = 8192
NETWORK_PORT = 7610


def suggestion(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word, choices, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"


def one_of(choices: Collection[str]) -> AfterValidator:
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
    if isinstance(value, str) and has_reference(value):  # only the host that runs it can tell
        return value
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


def _picture_topic(name: str) -> str:
    short = {t.partition("/")[0]: t for t in (topics.CAMERA, topics.IR, topics.FUSED, topics.DEPTH)}
    if "/" not in name and name.strip().lower() not in short:
        raise ValueError(f"{name!r} is unknown; {suggestion(name, short)}")
    topics.check_name(topic := short.get(name.strip().lower(), name))
    return topic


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
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Palette = Annotated[str, AfterValidator(lambda name: ThermalSettings(name).palette)]
Mask = Annotated[Box, BeforeValidator(_box)]
Topics = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]
PartName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")]
Address = Annotated[str, AfterValidator(_network_address)]
Compression = Annotated[str, one_of((*CODINGS, RAW))]
OwnEndpoint = Annotated[str, AfterValidator(_own_endpoint)]
PictureTopic = Annotated[str, AfterValidator(_picture_topic)]
Numbers = BeforeValidator(_numbers)
