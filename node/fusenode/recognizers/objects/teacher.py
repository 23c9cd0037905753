"""Takes the requests on NAME/lesson, and keeps a model up to date with the lessons."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fusenode
from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.objects import ObjectModel, requests, train_objects
from fusenode.objects.teaching.examples import example_digests
from fusenode.objects.teaching.lessons import Lesson, RunningLesson
from fusenode.recognizers.objects.lesson_file import read_lessons, write_lessons

log = logging.getLogger(__name__)

# In a source tree, the folder of the shipped launch files is a link that leads out of the package.
_INSTALLED = [(Path(fusenode.__file__).parent / name).resolve() for name in ("", "launch")]


class Teacher:
    """Holds `model`, which is the `base` model after it has learned all the lessons.

    The lessons are kept in the file `path`, if there is one. After each new lesson, a copy of the
    model is saved as `copy_prefix`-taught-TIME, for use outside this node.
    """

    def __init__(self, base: ObjectModel | None, path: Path | None, copy_prefix: Path | None):
        self._base, self._path, self._copy_prefix = base, path, copy_prefix
        self._copy: Path | None = None
        self._running: RunningLesson | None = None
        self._teaching = ""
        self._answer: dict[str, Any] | None = None
        self._unreadable: InputError | None = None  # such a file is never overwritten
        self.lessons: list[Lesson] = []
        try:
            self.lessons = read_lessons(path) if path else []
        except InputError as error:
            self._unreadable = error
            self._say(f"The lessons are not in use: {error}", logging.WARNING)
        self.model = self._relearned()

    def status(self) -> dict[str, Any]:
        """Returns the part of the health report that is about lessons."""
        by_label: dict[str, dict[str, Any]] = {}
        for each in self.lessons:
            entry = by_label.setdefault(each.label, {"label": each.label, "views": 0})
            entry |= {"views": entry["views"] + len(each.views), "stamp_ns": each.stamp_ns}
        running = self._running
        return {
            "lessons": list(by_label.values()),
            "lesson": running and {"label": running.label, "progress": round(running.progress, 2)},
            "teaching": self._teaching,
            "answer": self._answer,
        }

    def handle(self, request: Mapping[str, Any]) -> None:
        """Carries out a request. Raises InputError to refuse it."""
        refusal = None
        try:
            self._carry_out(request)
        except InputError as error:
            refusal, self._teaching = str(error), f"Teaching failed: {error}"
            raise
        finally:
            if isinstance(number := request.get("id"), int):
                self._answer = {"id": number, "refusal": refusal}

    def watch(self, pixels: Pixels, stamp_ns: int) -> None:
        """Shows a picture to the running lesson, if there is one, and learns it at its end."""
        if not self._running:
            return
        try:
            if not (lesson := self._running.watch(pixels, stamp_ns)):
                return
            model = _with_lesson(self.model, lesson)
            if model is not self.model:
                self._keep([*self.lessons, lesson])
                self.model = model
            self._say(f"Learned {lesson.label}{self._save_copy(model, stamp_ns)}")
        except InputError as error:
            self._say(f"Teaching failed: {error}")
        self._running = None

    def _carry_out(self, request: Mapping[str, Any]) -> None:
        if self._unreadable:
            raise self._unreadable
        match request.get("action"):
            case None:
                if self._running:
                    raise InputError(f"{self._running.label!r} is being taught; wait, or cancel it")
                self._running = requests.lesson_in(request)
                self._teaching = f"Turn {self._running.label} inside the box"
            case "cancel":
                if not self._running:
                    raise InputError("no lesson is running, so there is nothing to cancel")
                label, self._running = self._running.label, None
                self._say(f"Cancelled {label}")
            case "remove":
                label = self._taught_label_in(request)
                self._replace([each for each in self.lessons if each.label != label])
                self._say(f"Removed {label}")
            case "rename":
                label, new = self._taught_label_in(request), self._free_label_in(request)
                self._replace(
                    [e._replace(label=new) if e.label == label else e for e in self.lessons]
                )
                self._say(f"Renamed {label} to {new}")
            case _:
                raise InputError("that action is unknown; send cancel, remove or rename")

    def _taught_label_in(self, request: Mapping[str, Any]) -> str:
        label = requests.required(requests.label_in(request))
        if not any(each.label == label for each in self.lessons):
            raise InputError(f"there is no lesson {label!r}; `fusenode lessons` lists them")
        return label

    def _free_label_in(self, request: Mapping[str, Any]) -> str:
        label = requests.required(requests.label_in(request, "to"))
        known = self._base.labels if self._base else []
        if label in known or any(each.label == label for each in self.lessons):
            raise InputError(f"another object is called {label!r}; choose another name")
        return label

    def _replace(self, lessons: list[Lesson]) -> None:
        self._keep(lessons)
        self.model = self._relearned()

    def _keep(self, lessons: list[Lesson]) -> None:
        try:
            if self._path:
                write_lessons(self._path, lessons)
        except OSError as error:
            raise InputError(
                f"cannot write {self._path}: {error.strerror}; "
                "make room there, or name another folder as `state` in the launch file"
            ) from None
        self.lessons = lessons

    def _relearned(self) -> ObjectModel | None:
        """Objects share parts, so one cannot be taken out of a model that has learned it."""
        model = self._base
        for lesson in self.lessons:
            try:
                model = _with_lesson(model, lesson)
            except InputError as error:  # it may have been taught to another base model
                self._say(f"The lesson {lesson.label} is not in use: {error}", logging.WARNING)
        return model

    def _save_copy(self, model: ObjectModel, stamp_ns: int) -> str:
        """Returns the end of a sentence that says where the copy is."""
        prefix = self._copy_prefix
        if not prefix or any(prefix.resolve().is_relative_to(each) for each in _INSTALLED):
            return ""
        self._copy = self._copy or Path(f"{prefix}-taught-{stamp_ns // 10**9}")
        try:
            model.save(self._copy, overwrite=True)
        except (InputError, OSError) as error:
            log.warning("the lesson is kept, but no copy of the model was saved: %s", error)
            return ""
        return f"; a copy of the model is in {self._copy}"

    def _say(self, sentence: str, level: int = logging.INFO) -> None:
        self._teaching = sentence
        log.log(level, "%s", sentence)


def _with_lesson(model: ObjectModel | None, lesson: Lesson) -> ObjectModel:
    """A model that already has these views, such as a saved copy, is returned unchanged."""
    examples = lesson.examples()
    if model and all(
        digest in model.examples.get(label, ()) for label, digest in example_digests(examples)
    ):
        return model
    return train_objects(examples, model=model)
