import json
import subprocess

import pytest

from testbed.harness import Node, error_of, fusenode, python_command
from testbed.needs import shared_data
from tests.speech import grid

pytestmark = pytest.mark.slow


@pytest.fixture
def videos():
    grid.built()
    return [shared_data("av-speech/grid-s1") / clip.name for clip in grid.clips("dev", 3)[:3]]


def learned(model):
    return json.loads(fusenode("speech", "show", model).stdout)


def files_of(model):
    return {path: path.read_bytes() for path in model.rglob("*") if path.is_file()}


def test_learning_from_a_folder_outlasts_a_new_grammar_until_a_reset(tmp_path, videos):
    (clips := tmp_path / "clips").mkdir()
    (clips / "broken.wav").write_bytes(b"RIFF")
    for video in videos:
        (clips / video.name).symlink_to(video)
    model, phrases = tmp_path / "model", tmp_path / "phrases.txt"
    options = "--grammar", grid.GRAMMAR, "--whisper=none", "--unlabelled", "-o", model
    assert "skipped broken.wav" in fusenode("train", "speech", clips, *options).stderr
    phrases.write_text("open the hatch\nstop\n")
    assert (
        fusenode("train", "speech", "--grammar", phrases, "--whisper=none", "-o", model).returncode
        == 0
    )
    summary = learned(model)
    assert (summary["commands"], summary["commands_with_lips"]) == (3, 3)
    assert "HH" in summary["phones_not_heard"] or "CH" in summary["phones_not_heard"]
    assert fusenode("speech", "reset", model).returncode == 0
    assert not (model / "learned").exists()


def test_a_node_saves_what_it_learns_and_nothing_else_changes_the_model(tmp_path, videos):
    grid.built().save(model := tmp_path / "model")
    recording = tmp_path / "run.mcap"
    with Node("run", "--mic", videos[2], "--model", model, "--record", recording) as node:
        node.finish()
    after_run = files_of(model)
    assert learned(model)["commands"] == 1
    assert fusenode("process", recording, "-o", tmp_path / "out").returncode == 0
    assert '"final": true' in (tmp_path / "out" / "run" / "hypotheses.jsonl").read_text()
    without_pocketsphinx = """
        import sys
        sys.modules["pocketsphinx"] = None
        from fusenode.cli.main import main
        main()
    """
    command = python_command(without_pocketsphinx, "recognize", model, videos[2])
    assert len(json.loads(subprocess.check_output(command))["words"]) == 6
    assert files_of(model) == after_run


def test_mistakes_get_one_line(tmp_path):
    train = "train", "speech", "-o", tmp_path / "model"
    assert "--grammar" in error_of(*train)
    assert "need clips" in error_of(*train, "--grammar", grid.GRAMMAR, "--unlabelled")
    assert "--unlabelled" in error_of(*train, tmp_path, "--dictionary", "own.txt")
    assert "not a model" in error_of("speech", "reset", tmp_path)
