"""The file that keeps a recogniser's lessons, in the node's state folder and in recordings.

It is one msgpack map: {version, lessons: [{label, stamp_ns, views: [{jpeg, box}, ...]}, ...]}.
"""

from collections.abc import Sequence
from pathlib import Path

import msgpack

from fusenode.core.errors import InputError
from fusenode.core.files import replacing
from fusenode.objects import requests
from fusenode.objects.teaching.lessons import Lesson, LessonView

_VERSION = 1


def read_lessons(path: Path) -> list[Lesson]:
    """Returns no lessons if the file is absent. Raises InputError if it cannot be used."""
    try:
        stored = msgpack.unpackb(path.read_bytes())
        if stored["version"] != _VERSION:
            raise ValueError
        return [
            Lesson(
                requests.required(requests.label_in(each)),
                int(each["stamp_ns"]),
                tuple(
                    LessonView(bytes(view["jpeg"]), requests.required(requests.box_in(view, "box")))
                    for view in each["views"]
                ),
            )
            for each in stored["lessons"]
        ]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check its owner") from None
    except (AttributeError, InputError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} is damaged or from a newer fusenode; move it away") from None


def write_lessons(path: Path, lessons: Sequence[Lesson]) -> None:
    """Replaces the file in one step. Only its owner may read it, as it holds pictures."""
    stored = [
        each._asdict() | {"views": [view._asdict() for view in each.views]} for each in lessons
    ]
    with replacing(path, private=True) as partial:
        partial.write_bytes(msgpack.packb({"version": _VERSION, "lessons": stored}))
