import json
from dataclasses import replace

import pytest

from fusenode.recognizers.media import read_sound_blocks
from testbed.harness import Node, error_of, fusenode, until
from testbed.needs import shared_data
from testbed.recognizers import worker_for
from tests.speech import grid

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """One speaker's digits, with one damaged file among them."""
    folder = tmp_path_factory.mktemp("digits")
    (folder / "clips").symlink_to(shared_data("av-speech/fsdd/clips"))
    (folder / "broken.wav").write_bytes(b"RIFF")
    rows = [
        f"clips/{digit}_jackson_{take}.flac\t{word}\t{'train' if take > 7 else 'test'}"
        for digit, word in enumerate(["zero", "one", "two"])
        for take in range(5, 20)
    ]
    lines = ["file\ttranscript\tsplit", *rows, "broken.wav\tone\ttrain"]
    (folder / "labels.tsv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def training(digits):
    return fusenode("train", "speech", digits, "--own-voices", "-o", digits / "model")


@pytest.fixture(scope="module")
def grid_model(tmp_path_factory):
    grid.model().save(folder := tmp_path_factory.mktemp("grid"))
    return folder


@pytest.fixture
def video():
    clip = grid.clips("dev", 3)[2]
    return shared_data("av-speech/grid-s1") / clip.name, clip.transcript


def test_training_shows_progress_and_names_a_damaged_clip(digits, training):
    assert (training.returncode, training.stdout) == (0, f"{digits / 'model'}\n")
    assert "skipped broken.wav" in training.stderr
    assert "aligning" in training.stderr


def test_recognize_prints_finals_and_goes_on_past_a_damaged_file(digits, training):
    files = [digits / "broken.wav", digits / "clips" / "2_jackson_5.flac"]
    result = fusenode("recognize", digits / "model", *files)
    (final,) = map(json.loads, result.stdout.splitlines())
    assert (final["file"], final["text"], final["final"]) == (str(files[1]), "two", True)
    assert result.returncode == 1
    assert "broken.wav" in result.stderr


def test_evaluate_gives_a_table_and_a_plot(digits, training, tmp_path):
    noise = shared_data("av-speech/noise/city.flac")
    options = "--noise", noise, "--snr", "-30", "--plot", tmp_path / "wer.png"
    table = fusenode("evaluate", digits / "model", digits, *options).stdout
    rows = [[cell.strip() for cell in line.split("|")[1:3]] for line in table.splitlines()]
    assert rows[2:] == [["clean", "0.0%"], ["-30 dB", "100.0%"]]
    assert (tmp_path / "wer.png").read_bytes().startswith(b"\x89PNG")


def test_mistakes_get_one_line(digits, training, tmp_path):
    assert "not a model" in error_of("train", "speech", digits, "-o", digits)
    assert "labels.tsv" in error_of("train", "speech", tmp_path, "-o", tmp_path / "model")
    assert "not a model" in error_of("recognize", digits, "a.wav")
    assert "--noise" in error_of("evaluate", digits / "model", digits, "--snr", "0")


def test_partial_prints_every_revision(grid_model, video):
    lines = fusenode("recognize", grid_model, video[0], "--partial").stdout.splitlines()
    *partials, final = map(json.loads, lines)
    assert [each["revision"] for each in partials] == list(range(final["revision"]))
    assert final["text"] == video[1]
    assert final["audio_weight"] < 1


def test_a_live_node_hears_and_sees_a_command(grid_model, video):
    sources = "--camera", video[0], "--mic", video[0]
    with (
        Node("run", *sources, "--model", grid_model, "--wait-for", "speech/hypothesis") as node,
        node.subscribe("speech/hypothesis") as hypotheses,
    ):
        assert not until(hypotheses, lambda message: message.data["text"]).data["final"]
        final = until(hypotheses, lambda m: m.data["final"] and m.data["text"]).data
        node.finish()
    assert final["text"] == video[1]
    assert final["audio_weight"] < 1


@pytest.mark.parametrize("loss", [{}, {"missed": 1}, {"meta": {"gap": True}}, {"epoch": 1}])
def test_the_worker_gives_no_command_across_lost_sound(grid_model, video, loss):
    worker, outputs = worker_for(grid_model), []
    for block in read_sound_blocks(video[0]):
        speaking = outputs and len(outputs[-1].data["words"]) == 3
        outputs += worker.update(replace(block, **loss) if speaking else block, 0)
    finals = [each.data["text"] for each in outputs + worker.finish() if each.data["final"]]
    assert list(filter(None, finals)) == ([] if loss else [video[1]])
