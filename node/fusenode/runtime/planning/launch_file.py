"""Reads a launch file, and applies the command line's options to it."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.core.secrets import has_reference
from fusenode.core.urls import without_secrets
from fusenode.runtime.planning.launch import SHORT_SENSOR_TABLES, Launch
from fusenode.runtime.planning.tables import Section

SHIPPED = Path(__file__).parents[2] / "launch"
# Values at or below these keys may hold secrets. All others are published, and recorded.
_PRIVATE_KEYS = {"source", "command", "env", "sources", "workers", "webhook", "mqtt"}
_UNQUOTED_KEYS = {"command", "env", "webhook", "password"}  # Errors must not repeat these values.

Checked = TypeVar("Checked", bound=Section)


def find_launch_file(name: str) -> Path:
    """Takes a path, or the name of a file that comes with fusenode, or raises InputError."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    path = Path(name) if Path(name).is_file() else shipped.get(name)
    if path is None:
        raise InputError(f"there is no launch file {name}; give a path, or {', '.join(shipped)}")
    return path


def read_launch(path: Path | None, options: Mapping[str, Any]) -> Launch:
    """Reads and validates the launch file at `path`, if any, overridden by `options`.

    `options` has the file's own structure, with None for what was not given. Raises InputError with
    the file, the key and the remedy.
    """
    if path is None:
        return checked(Launch, merged({}, options))
    table = read_table(path)
    return checked(Launch, merged(table, _for_named_sensors(table, options)), path)


def _for_named_sensors(table: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Lets --camera and the like override [sensors.camera], as they override [camera]."""
    options = dict(options)
    for name in SHORT_SENSOR_TABLES:
        match table.get("sensors"):
            case dict(sensors) if name in options and isinstance(sensors.get(name), dict):
                given = {"kind": sensors[name].get("kind"), **options.pop(name)}
                options.setdefault("sensors", {})[name] = given
    return options


def checked(section: type[Checked], table: Mapping[str, Any], path: Path | None = None) -> Checked:
    """Validates a table that came from the file at `path`, or else from the command line.

    Raises InputError with the file, the key and the remedy.
    """
    if path and (key := next(_public_references(table), None)):
        raise InputError(
            f"{path}: {key}: this value is published, so it cannot take a secret; write it out"
        )
    has_hosts = any(key.lower() == "hosts" for key in table)
    context = {"folder": path.parent if path else Path(), "has_hosts": has_hosts}
    try:
        return section.model_validate(table, context=context)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(step for step in first["loc"] if isinstance(step, str) and step != "[key]")
        if first["type"] == "value_error":
            problem = str(first["ctx"]["error"])
        elif first["type"] == "missing":
            problem = "this key is missing; add it"
        elif first["type"] in ("model_type", "dict_type", "dataclass_type"):
            problem = f"this is a table; write [{key}] on a line, and its keys below"
        elif _UNQUOTED_KEYS & {*key.split(".")}:
            problem = first["msg"].lower()
        else:
            problem = f"{first['msg'].lower()}, not {first['input']!r:.60}"
        message = ": ".join(str(piece) for piece in (path, key, problem) if piece)
        raise InputError(without_secrets(message)) from None


def _public_references(value: Any, key: str = "") -> Iterator[str]:
    """Yields the keys of the published values that refer to a secret."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            if name.lower() not in _PRIVATE_KEYS:
                yield from _public_references(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _public_references(item, key)
    elif isinstance(value, str) and has_reference(value):
        yield key


def read_table(path: Path) -> dict[str, Any]:
    """Parses a TOML file. Raises InputError if it is unreadable or is not valid TOML."""
    try:
        text = read_text(path)
    except InputError:
        if path.suffix.lower() == ".toml":
            raise
        remedy = "give a video to --camera, and a recording to `fusenode replay`"
        raise InputError(f"{path} is not a launch file; {remedy}") from None
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a launch file") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}; {_remedy(error, text)}") from None


def _remedy(error: ValueError, text: str) -> str:
    """Pasted text often has curly quotes or no-break spaces, which are hard to see."""
    if at := re.search(r"line (\d+), column (\d+)", str(error)):
        character = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
        if not character.isascii():
            return f"retype the {unicodedata.name(character, 'character').lower()} there"
    return "correct that line"


def merged(table: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `table` overridden by `options`, at any depth. An option of None changes nothing."""
    result = dict(table)
    for name, value in options.items():
        key = next((key for key in result if key.lower().replace("-", "_") == name), name)
        if isinstance(value, Mapping):
            below = result.get(key, {})
            # The file's size, format and the like belong to the source that is being replaced.
            replaced = value.get("source") is not None or not isinstance(below, dict)
            if (section := merged({} if replaced else below, value)) or not value:
                result[key] = section
        elif value is not None:
            result[key] = value
    return result
