"""The real networks. benchmarks/activity_torch.py checks them against their own libraries."""

import numpy as np
import pytest

from fusenode import InputError, recognize_activity, train_activity
from fusenode.activity.features.backbone import Backbone, Backbones
from fusenode.activity.features.extractor import StampedSound, check_backbones, observe
from fusenode.core import extras
from fusenode.recognizers.activity.backbones import (
    DEFAULT_AUDIO,
    DEFAULT_VIDEO,
    SMALLER_AUDIO,
    SMALLER_VIDEO,
    load_backbone,
    load_backbones,
)
from fusenode.recognizers.pretrained.graph import INPUT, Graph
from testbed.needs import missing, shared_data
from tests.activity.scenes import backbones
from tests.activity.toy_networks import write_whisper, write_xclip


@pytest.mark.slow
def test_the_smaller_backbones_learn_real_activities_from_four_clips_each(tmp_path):
    data = shared_data("av-activity")
    for label in ("BasketballDunk", "BlowingCandles"):
        (tmp_path / label).mkdir()
        for path in sorted((data / "ucf101-av/train" / label).iterdir())[::2]:
            (tmp_path / label / path.name).symlink_to(path)
    try:
        model = train_activity(tmp_path, video_backbone=SMALLER_VIDEO, audio_backbone=SMALLER_AUDIO)
    except InputError as error:
        if "Hugging Face" in str(error):
            missing(str(error))
        raise

    def label_of(folder):
        *_, last = recognize_activity(model, min((data / folder).iterdir()))
        return last.label

    assert label_of("ucf101-av/test/BasketballDunk") == "BasketballDunk"
    assert label_of("ucf101-av/test/BlowingCandles") == "BlowingCandles"
    assert label_of("ucf101-silent/unseen/Biking") is None


def test_only_a_default_that_cannot_be_had_is_replaced(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)  # where a folder with a network's name stands in for the download
    with pytest.raises(InputError, match="check the name and the network"):
        load_backbones()
    write_xclip(SMALLER_VIDEO)
    write_whisper(SMALLER_AUDIO)
    with pytest.raises(InputError, match=DEFAULT_VIDEO):
        load_backbones(DEFAULT_VIDEO)

    assert [each.name for each in load_backbones()] == [SMALLER_VIDEO, SMALLER_AUDIO]
    video, audio = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert all(name in video for name in (DEFAULT_VIDEO, SMALLER_VIDEO))
    assert all(name in audio for name in (DEFAULT_AUDIO, SMALLER_AUDIO))

    write_xclip(DEFAULT_VIDEO)
    check_backbones(mixed := load_backbones())
    assert [each.name for each in mixed] == [DEFAULT_VIDEO, SMALLER_AUDIO]


def test_integer_weights_give_nearly_the_same_layer():
    rng = np.random.default_rng(0)
    weights = {"a.weight": rng.normal(size=(40, 64)), "a.bias": rng.normal(size=40)}
    x = rng.standard_normal(64, np.float32)
    graph = Graph(weights, quantised=True)
    layer = Backbone("a", graph.finish([1, 64], graph.linear(INPUT, "a")))
    exact = weights["a.weight"] @ x + weights["a.bias"]
    assert layer.embed(x) @ exact / np.linalg.norm(exact) > 0.999


def test_a_backbone_may_take_raw_samples():
    graph = Graph({})
    raw = Backbone("raw", graph.finish([1, 8000], graph.op("Abs", INPUT)))
    (hop,) = observe(Backbones(None, raw), [StampedSound(0, np.full(8000, -0.5), 16_000)])["audio"]
    assert hop.embedding == pytest.approx(8000**-0.5)


def test_a_longer_input_gets_the_latest_sound_once_a_second():
    graph = Graph({})
    raw = Backbone("raw", graph.finish([1, 32_000], graph.op("Abs", INPUT)))
    levels = np.repeat(np.arange(1, 7), 8000) * np.resize([0.1, -0.1], 48_000)
    hops = observe(Backbones(None, raw), [StampedSound(0, levels, 16_000)])["audio"]
    heard = [hop.embedding[::8000] for hop in hops if hop.embedding is not None]
    expected = np.array([[1, 1, 1, 1], [1, 2, 1, 2], [1, 2, 3, 4], [3, 4, 5, 6]])
    assert np.array([each / each[0] for each in heard]) == pytest.approx(expected / expected[:, :1])


def test_wrong_backbones_are_refused(tmp_path):
    (tmp_path / "text.onnx").write_text("not a network")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    for load, message in [
        (lambda: load_backbone(tmp_path / "text.onnx"), "cannot use the backbone"),
        (lambda: load_backbone(tmp_path / "absent.onnx"), "check the path"),
        (lambda: load_backbone(tmp_path), "export it to ONNX"),
        (lambda: load_backbones("none", "None"), "keep one"),
        (lambda: check_backbones(Backbones(backbones().audio, None)), "does not take pictures"),
        (lambda: check_backbones(Backbones(None, backbones().video)), "half a second of sound"),
        (lambda: extras.require("activity", "not_installed"), r"pip install '\.\[activity\]'"),
    ]:
        with pytest.raises(InputError, match=message):
            load()
