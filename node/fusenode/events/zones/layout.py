"""The zones in force: those of the launch file, and the edits that were made on the page.

The node never writes the launch file. Each saved edit remembers the outline that the file had, so
that a later change of the file takes precedence over it.
"""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.files import read_json, replacing
from fusenode.events.names import checked_name
from fusenode.events.zones.outline import Points, checked_points

log = logging.getLogger(__name__)

MAX_ZONES = 64
_VERSION = 1


class ZoneLayout:
    """`written` are the launch file's zones. Edits are kept in the file `path`, if there is one.

    Attributes:
        edits: The outlines that differ from the launch file, by name.
    """

    def __init__(self, written: Mapping[str, Points], path: str | None = None) -> None:
        self._written, self._path = written, Path(path) if path else None
        self.edits: dict[str, Points] = {}
        self._outdated: list[str] = []
        for name, (points, replaced) in self._load().items():
            if replaced == written.get(name):
                self.edits[name] = points
            else:
                self._outdated.append(name)

    @property
    def zones(self) -> dict[str, Points]:
        return {**self._written, **self.edits}

    def warn_of_edits(self) -> None:
        for name in self._outdated:
            log.info("the launch file's zone %r has changed, so it replaces the page's", name)
        for name, points in self.edits.items():
            log.warning(
                "the zone %r was drawn on the page, and differs from the launch file; revert it "
                "there, or write into the file: [zones.%s] points = %s",
                *(name, json.dumps(name, ensure_ascii=False), points),
            )

    def forget_outdated_edits(self) -> None:
        """Otherwise, they would return if the launch file were changed back."""
        if self._outdated:
            self._save()

    def edit(self, name: Any, points: Any) -> None:
        """Draws or changes a zone. With None for `points`, it takes the edit back.

        Raises InputError if the request is wrong, or if it was carried out but cannot be saved.
        """
        name = checked_name(name)
        outline = None if points is None else checked_points(points)
        if outline is None and name not in self.edits:
            raise InputError(f"{name!r} has no edit to take back; remove zones in the launch file")
        if name not in self.zones and len(self.zones) >= MAX_ZONES:
            raise InputError(f"there are {MAX_ZONES} zones already; remove one")
        if outline is None or outline == self._written.get(name):
            self.edits.pop(name, None)
        else:
            self.edits[name] = outline
        self._save()

    def _save(self) -> None:
        if not self._path:
            return
        zones = {
            name: {"points": points, "replaces": self._written.get(name)}
            for name, points in self.edits.items()
        }
        try:
            with replacing(self._path) as partial:
                partial.write_text(json.dumps({"version": _VERSION, "zones": zones}))
        except OSError as error:
            raise InputError(
                f"cannot write {self._path}: {error.strerror}; the change lasts until the node "
                "stops, so copy it into the launch file"
            ) from None

    def _load(self) -> dict[str, tuple[Points, Points | None]]:
        if not (self._path and self._path.exists()):
            return {}
        try:
            if (stored := read_json(self._path))["version"] == _VERSION:
                return {
                    checked_name(name): (checked_points(edit["points"]), edit["replaces"])
                    for name, edit in stored["zones"].items()
                }
        except (AttributeError, OSError, LookupError, TypeError, ValueError):
            pass
        log.warning("cannot read %s, so only the launch file's zones apply", self._path)
        return {}
