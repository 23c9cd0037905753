"""Generates the manual's references from the code.

Run this file to rewrite reference/launch-keys.md, which is committed so that it can be read in the
repository. MkDocs loads it as a hook, to add the commands' options and the Python reference.
"""

import dataclasses
import json
import re
from pathlib import Path

from mkdocs.structure.files import File
from typer.main import get_command

import fusenode
import fusewire
from fusenode.cli.main import app
from fusenode.core.recognizers import BUILT_IN, kind_named
from fusenode.recording.options import RecordOptions
from fusenode.runtime.planning import alarm_tables, tables
from fusenode.runtime.planning.launch import Host, Launch, Rig

DOCS = Path(__file__).resolve().parent
LAUNCH_KEYS_PAGE = DOCS / "reference/launch-keys.md"
_LAUNCH_KEYS_INTRODUCTION = """\
<!-- `python docs/generate.py` writes this page. Edit the descriptions in the source. -->

# Launch keys

This page lists every key. [Launch files](launch.md) explains the format, with an example.
"""


def keys_of(table):
    """Returns the default and the description of each key of a pydantic model or a dataclass."""
    if dataclasses.is_dataclass(table):
        return {
            key.name: (key.default, key.metadata["description"])
            for key in dataclasses.fields(table)
        }
    return {
        name: (dataclasses.MISSING if key.is_required() else key.default, key.description)
        for name, key in table.model_fields.items()
    }


def launch_sections():
    """Yields the heading, the introduction and the keys of each part of a launch file."""

    def further_keys(table, base):
        return {name: key for name, key in keys_of(table).items() if name not in base.model_fields}

    yield "Top level", "These keys apply to the whole node.", further_keys(Launch, Rig)
    yield "Rig", "These keys stand at the top level, or in `[rigs.NAME]`.", keys_of(Rig)
    yield "Sensors", "Every sensor takes these keys.", keys_of(tables.Sensor)
    for heading, table, base in [
        ("Cameras", tables.CameraTable, tables.Sensor),
        ("Thermal cameras", tables.Thermal, tables.CameraTable),
        ("Depth cameras", tables.Depth, tables.CameraTable),
        ("Microphones", tables.MicrophoneTable, tables.Sensor),
    ]:
        general = base.__name__.removesuffix("Table").lower()
        introduction = f"{table.__doc__} It also takes every {general}'s keys."
        yield heading, introduction, further_keys(table, base)
    for heading, table in [
        ("`[fusion]`", tables.Fusion),
        ("`[fusion.sensors.NAME]`", tables.FusedSensor),
        ("`[recognizers.NAME]`", tables.Recognizer),
        ("`[objects]`", tables.Objects),
        ("`[zones.NAME]`", alarm_tables.Zone),
        ("`[rules.NAME]`", alarm_tables.Rule),
        ("`[webhook]`", alarm_tables.Webhook),
        ("`[mqtt]`", alarm_tables.Mqtt),
        ("`[clips]`", alarm_tables.Clips),
        ("`[record]`", RecordOptions),
        ("`[viewer]`", tables.ViewerTable),
        ("`[sources.NAME]` and `[workers.NAME]`", tables.Plugin),
        ("`[hosts.NAME]`", Host),
    ]:
        yield heading, table.__doc__, keys_of(table)
    for kind in BUILT_IN:
        if keys := keys_of(kind_named(kind).options_model()):
            introduction = "These go into `[recognizers.NAME]`"
            introduction += f" or `[{kind}]`." if kind in Rig.model_fields else "."
            yield f"Options for {kind}", introduction, keys


def _default_as_toml(default):
    if default is dataclasses.MISSING:
        return "Required"
    return "" if default in (None, (), [], {}) else f"`{json.dumps(default)}`"


def launch_keys_markdown():
    lines = [_LAUNCH_KEYS_INTRODUCTION]
    for heading, introduction, keys in launch_sections():
        lines += [f"## {heading}\n", " ".join(introduction.split()) + "\n"]
        lines += ["| Key | Default | Meaning |", "| --- | --- | --- |"]
        for name, (default, description) in keys.items():
            meaning = " ".join(description.split())
            lines.append(f"| `{name}` | {_default_as_toml(default)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def public_names():
    """Returns the packages' exports, then the deeper names that the manual's examples import."""
    names = [
        f"{module.__name__}.{name}" for module in (fusenode, fusewire) for name in module.__all__
    ]
    manual = "\n".join(page.read_text() for page in sorted(DOCS.rglob("*.md")))
    for module, imported in re.findall(r"(?m)^from (fuse\w+\.[\w.]+) import (.+)", manual):
        names += [f"{module}.{name}" for name in imported.split(", ")]
    return list(dict.fromkeys(names))


def python_markdown():
    sections = {}
    for name in public_names():
        heading = name.split(".")[0] if name.count(".") == 1 else "Deeper imports"
        sections.setdefault(heading, []).append(f"::: {name}\n")
    return "\n".join(f"## {heading}\n\n" + "\n".join(names) for heading, names in sections.items())


def commands_markdown(command, parent=None, name="fusenode"):
    context = command.context_class(command, parent=parent, info_name=name, terminal_width=78)
    if not hasattr(command, "commands"):
        return f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n\n"
    return "".join(
        commands_markdown(child, context, word) for word, child in command.commands.items()
    )


_LINK = re.compile(r"\]\((\.\./[^)#]+)\)")


def _file_outside_docs(link, page_file):
    path = (Path(page_file.abs_src_path).parent / link[1]).resolve()
    return None if path.is_relative_to(DOCS) else path.relative_to(DOCS.parent)


def on_files(files, config):
    """Copies the examples and launch files that pages link to into the site, as plain text."""
    outside = {
        _file_outside_docs(link, page)
        for page in files.documentation_pages()
        for link in _LINK.finditer(page.content_string)
    }
    for path in outside - {None}:
        source = str(DOCS.parent / path)
        files.append(File.generated(config, f"files/{path}.txt", abs_src_path=source))


def on_page_markdown(markdown, page, **_):
    """Points such links at the copies, and completes the generated pages."""

    def link_to_copy(link):
        path = _file_outside_docs(link, page.file)
        return f"]({'../' * page.file.src_uri.count('/')}files/{path}.txt)" if path else link[0]

    markdown = _LINK.sub(link_to_copy, markdown)
    if page.file.src_uri == "reference/python.md":
        return f"{markdown}\n\n{python_markdown()}"
    if page.file.src_uri == "reference/commands.md":
        return f"{markdown}\n\n{commands_markdown(get_command(app))}"
    return markdown


if __name__ == "__main__":
    LAUNCH_KEYS_PAGE.write_text(launch_keys_markdown())
