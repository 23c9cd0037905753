"""No command replaces another kind of file, or what a user taught, unless it is asked to."""

import json

import pytest

from fusenode import Calibration, Example, InputError, ObjectModel
from fusenode.core.models import model_kind, save_model
from fusenode.objects import train_objects
from testbed.harness import error_of, write_images
from tests.cli.test_objects import output_of
from tests.objects.things import thing
from tests.speech import grid

pytestmark = pytest.mark.slow


def teach(folder, output, *options, **seeds_by_label):
    folder.mkdir(exist_ok=True)
    for label, seeds in seeds_by_label.items():
        write_images(folder / label, {f"{seed}.png": thing(seed) for seed in seeds})
    output_of("train", "objects", folder, "-o", output, "--backbone", "none", *options)
    return sorted(view.label for view in ObjectModel.load(output).views)


@pytest.mark.parametrize(
    ("kind", "stored"), [("objects", "activity"), ("activity", "speech"), ("speech", "objects")]
)
def test_another_kind_of_model_is_refused_before_the_data_is_read(tmp_path, kind, stored):
    save_model(tmp_path, stored, 1, {}, {})
    error = error_of("train", kind, tmp_path / "absent", "-o", tmp_path)
    assert f"a model for {stored}" in error
    assert "--overwrite" in error


def test_overwrite_replaces_another_kind(tmp_path):
    save_model(model := tmp_path / "model", "activity", 1, {}, {})
    with pytest.raises(InputError, match="--overwrite"):
        train_objects([Example("a", thing(1))]).save(model)
    teach(tmp_path / "data", model, "--overwrite", a=[1])
    assert model_kind(model) == "objects"


def test_an_object_model_may_grow_but_not_forget(tmp_path):
    data, more, model = tmp_path / "data", tmp_path / "more", tmp_path / "model"
    assert teach(data, model, a=[1]) == teach(data, model) == ["a"]
    assert teach(data, model, a=[2]) == ["a", "a"]
    with pytest.raises(InputError, match="other examples of the object 'a'"):
        teach(more, model, a=[3, 4])
    assert teach(more, model, "--add-to", model) == ["a"] * 4
    with pytest.raises(InputError, match="other examples"):
        teach(data, model, a=[5, 6, 7])
    with pytest.raises(InputError, match="holds the object 'a'"):
        train_objects([Example("b", thing(1))]).save(model)


def test_views_of_unknown_origin_are_counted(tmp_path):
    data, model = tmp_path / "data", tmp_path / "model"
    teach(data, model, a=[1, 2])
    manifest = json.loads((model / "manifest.json").read_text())
    del manifest["settings"]["examples"]
    (model / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="other examples"):
        teach(tmp_path / "fewer", model, a=[1])
    assert teach(data, model) == ["a", "a"]


def test_an_activity_is_not_dropped(tmp_path):
    save_model(model := tmp_path / "model", "activity", 2, {"labels": ["fall", "walk"]}, {})
    for label in ("walk", "sit"):
        (tmp_path / "data" / label).mkdir(parents=True)
        (tmp_path / "data" / label / "0.mp4").touch()
    assert "the label 'fall'" in error_of("train", "activity", tmp_path / "data", "-o", model)


def test_a_built_speech_model_does_not_replace_a_trained_one(tmp_path):
    grid.built()
    save_model(tmp_path, "speech", 1, {"front_end": "plp"}, {})
    error = error_of("train", "speech", "--grammar", grid.GRAMMAR, "-o", tmp_path)
    assert "trained on labelled clips" in error


def test_a_calibration_replaces_only_a_calibration(tmp_path):
    calibration = Calibration([[1, 0, 0], [0, 1, 0], [0, 0, 1]])
    for _ in range(2):
        calibration.save(tmp_path / "rig.json")
    (other := tmp_path / "node.toml").write_text("[camera]")
    picture = write_images(tmp_path / "in", {"0.png": thing(1)}) / "0.png"
    assert "--overwrite" in error_of("calibrate", picture, picture, "-o", other)
    with pytest.raises(InputError, match="not a calibration"):
        calibration.save(other)
    calibration.save(other, overwrite=True)
    assert other.read_text() == (tmp_path / "rig.json").read_text()


def test_an_input_is_not_drawn_over(tmp_path):
    teach(tmp_path / "data", model := tmp_path / "model", a=[1])
    folder = write_images(tmp_path / "in", {"0.jpg": thing(1), "0.jpg.png": thing(2)})
    assert "drawn over" in error_of("recognize", model, *folder.iterdir(), "--annotate", folder)
