import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusenode import InputError
from fusenode.core.files import lines_of, replacing


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    (path := tmp_path / "rig.json").write_text("old")
    with pytest.raises(FileNotFoundError), replacing(path) as partial:
        partial.unlink()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_two_files_of_one_kind_can_be_written_side_by_side(tmp_path):
    with replacing(tmp_path / "a.json") as first, replacing(tmp_path / "b.json") as second:
        first.write_text("a")
        second.write_text("b")
    assert [file.read_text() for file in sorted(tmp_path.iterdir())] == ["a", "b"]


def test_a_link_is_written_through(tmp_path):
    (link := tmp_path / "current.json").symlink_to(target := tmp_path / "rig.json")
    with replacing(link) as partial:
        partial.write_text("new")
    assert link.is_symlink()
    assert target.read_text() == "new"


@settings(derandomize=True)
@given(st.text("a\n\r\f\x85\u2028", max_size=8))
def test_lines_are_split_as_python_does_up_to_a_limit(text):
    if len(text.splitlines()) <= 3:
        assert lines_of(text, "table", 3) == text.splitlines()
    else:
        with pytest.raises(InputError, match="limit of 3 lines"):
            lines_of(text, "table", 3)


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "out.mp4")
    with pytest.raises(OSError, match="not an ordinary file"), replacing(pipe):
        pass
    assert pipe.is_fifo()
