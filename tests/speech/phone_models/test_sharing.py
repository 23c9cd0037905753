"""What a built model has learned is neither lost nor shown to others."""

import json
import os
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from fusenode import InputError, SpeechModel, SpeechRecognizer
from fusenode.speech.phone_models.learned_statistics import (
    erase_learned,
    erase_lips,
    revision_on_disk,
)
from testbed.harness import error_of, fusenode, python_command
from testbed.needs import REPOSITORY
from testbed.recognizers import worker_for
from tests.speech import grid
from tests.speech.phone_models.test_learning import say

pytestmark = pytest.mark.slow

NOBODY = 65534


@cache
def after(*numbers, start=None):
    """The model that has heard and seen these clips."""
    recognizer = SpeechRecognizer(start or grid.built(), learn=True)
    for clip in (grid.clips("dev", 3)[number] for number in numbers):
        grid.recognise(recognizer, clip.samples, grid.film(clip))
    return recognizer.model


def learned(folder):
    return SpeechModel.load(folder).learned


def test_nodes_that_share_a_model_keep_each_others_learning(tmp_path):
    grid.built().save(tmp_path)
    script = """
        import sys
        from testbed.recognizers import worker_for
        from tests.speech.phone_models.test_learning import say

        worker = worker_for(sys.argv[1], live=True)
        for number in map(int, sys.argv[2:]):
            print(flush=True)
            input()
            say(worker, number, 1)
        worker.finish()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0, "cwd": REPOSITORY}
    with (
        subprocess.Popen(python_command(script, tmp_path, 0, 1), **pipes) as first,
        subprocess.Popen(python_command(script, tmp_path, 2, 2), **pipes) as second,
    ):
        for _ in range(2):
            for node in (first, second):
                node.stdout.readline()
            for node in (first, second):
                node.stdin.write(b"\n")
    assert (first.returncode, second.returncode, learned(tmp_path).commands) == (0, 0, 4)


def test_merged_sums_are_those_of_one_listener():
    base = after(0)
    mine, theirs, both = (after(*numbers, start=base).learned for numbers in ([2], [1], [1, 2]))
    merged = mine.merged(base.learned, theirs)
    assert (merged.commands, merged.filmed_commands, merged.marks) == (3, 3, both.marks)
    for count in (
        lambda each: each.voice.gaussians[..., -1].sum(),
        lambda each: each.voice.shares.rows.sum(),
        lambda each: each.lips.contexts.rows[:, -1].sum(),
        lambda each: np.trace(each.lips.scatter),
    ):
        assert count(merged) == pytest.approx(count(both), rel=0.05)


def test_a_reset_of_all_or_of_the_lips_is_not_undone(tmp_path):
    (base := after(0)).save(tmp_path)
    mine = after(1, start=base).learned
    erase_lips(tmp_path, base.phones)
    merged, _ = mine.add_to(tmp_path, base.phones, base.learned)
    assert (merged.commands, merged.lips) == (2, None)
    erase_learned(tmp_path)
    assert mine.add_to(tmp_path, base.phones, base.learned)[1] is None
    after(2).save(tmp_path)
    assert mine.add_to(tmp_path, base.phones, base.learned)[0].marks == after(2).learned.marks


def test_sums_that_were_stored_without_marks_are_added_to(tmp_path):
    after(0).save(tmp_path)
    manifest = json.loads((path := tmp_path / "learned" / "manifest.json").read_text())
    del manifest["settings"]["marks"]
    path.write_text(json.dumps(manifest))
    workers = [worker_for(tmp_path, live=True) for _ in range(2)]
    for number, worker in enumerate(workers, 1):
        say(worker, number, 1)
        worker.finish()
    assert learned(tmp_path).commands == 3


def test_only_more_learning_replaces_what_was_learned(tmp_path):
    model, other = tmp_path / "model", tmp_path / "other"
    for each in (after(1), after(1), after(0, 1), after(1), grid.built()):
        each.save(model)
    assert learned(model).commands == 2
    with pytest.raises(InputError, match=r"2 other commands.*--overwrite"):
        after(2).save(model)
    after(2).save(other)
    command = (
        "train",
        "speech",
        "--grammar",
        grid.GRAMMAR,
        "--whisper=none",
        "--learned-from",
        other,
        "-o",
        model,
    )
    assert "--overwrite" in error_of(*command)
    assert fusenode(*command, "--overwrite").returncode == 0
    assert learned(model).commands == 1


def test_voices_for_another_acoustic_model_are_not_written_over(tmp_path):
    foreign = replace(after(0).learned, acoustic_model="another")
    grid.built().with_learned(foreign).save(tmp_path)
    before = revision_on_disk(tmp_path)
    say(worker := worker_for(tmp_path, live=True), 0, 1)
    worker.finish()
    with pytest.raises(InputError, match="another acoustic model"):
        after(1).save(tmp_path)
    assert revision_on_disk(tmp_path) == before


def test_learned_voices_are_private(tmp_path):
    after(0).save(tmp_path)
    paths = [tmp_path / "learned", *(tmp_path / "learned").iterdir()]
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o600, 0o600]


@contextmanager
def as_nobody():
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")
@pytest.mark.parametrize(("owner", "commands"), [(0, 0), (NOBODY, 1)])
def test_what_root_builds_opens_for_the_service(owner, commands, caplog):
    with TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        os.chown(folder, owner, owner)
        after(0).save(folder)
        learned(folder)  # loads the code, which the other user may be unable to read
        with as_nobody():
            assert learned(folder).commands == commands
    assert ("may not read" in caplog.text) == (not commands)
