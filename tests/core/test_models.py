import json
from pathlib import Path

import numpy as np
import pytest

from fusenode import Calibration, InputError
from fusenode.core.models import load_model, model_kind, save_model


def save(path, value=1):
    save_model(path, "speech", 1, {"value": value}, {"x": np.full(3, value)})


def test_a_model_replaces_the_one_before_and_spares_other_files(tmp_path):
    save(tmp_path)
    (tmp_path / "notes.txt").touch()
    save(tmp_path, 2)
    settings, arrays = load_model(tmp_path, model_kind(tmp_path), 1)
    assert (settings, list(arrays["x"])) == ({"value": 2}, [2, 2, 2])
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".npz", ".txt"]


def test_a_failed_save_leaves_the_old_model_whole(tmp_path, monkeypatch):
    def fail_on_the_manifest(path, target, replace=Path.replace):
        if target.suffix == ".json":
            raise OSError("disk full")
        replace(path, target)

    save(tmp_path)
    monkeypatch.setattr(Path, "replace", fail_on_the_manifest)
    with pytest.raises(OSError, match="disk full"):
        save(tmp_path, 2)
    assert load_model(tmp_path, "speech", 1)[1]["x"][0] == 1


def test_nothing_but_a_model_is_saved_over(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"name": "a web app"}))
    for path in (tmp_path, tmp_path / "manifest.json"):
        with pytest.raises(InputError, match="choose another"):
            save(path)


@pytest.mark.parametrize(
    "text", ["[" * 100_000, '{"a":' * 100_000, "1" * 100_000], ids=["lists", "objects", "digits"]
)
def test_json_that_python_cannot_hold_gets_one_line(tmp_path, text):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(InputError, match="damaged"):
        model_kind(tmp_path)
    with pytest.raises(InputError, match="not a JSON calibration"):
        Calibration.load(tmp_path / "manifest.json")


def test_a_huge_manifest_or_calibration_is_not_read(tmp_path):
    with (tmp_path / "manifest.json").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(InputError, match="damaged"):
        model_kind(tmp_path)
    with pytest.raises(InputError, match="limit of 1 MB"):
        Calibration.load(tmp_path / "manifest.json")


def test_a_wrong_or_damaged_model_is_named(tmp_path):
    save(tmp_path)
    next(tmp_path.glob("*.npz")).write_bytes(b"cut")
    for path, kind, version, fault in [
        (tmp_path / "absent", "speech", 1, "does not exist"),
        (tmp_path, "objects", 1, "a model for speech"),
        (tmp_path, "speech", 2, "format 1"),
        (tmp_path, "speech", 1, "damaged"),
    ]:
        with pytest.raises(InputError, match=fault):
            load_model(path, kind, version)
