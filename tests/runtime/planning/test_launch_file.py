import dataclasses

import pytest
from pydantic import BaseModel

from fusenode import InputError
from fusenode.recording.options import RecordOptions
from fusenode.runtime.planning import launch, tables
from fusenode.runtime.planning.launch_file import SHIPPED, find_launch_file, read_launch
from fusenode.runtime.planning.plan import plan

CLEAN = """version = 1
[camera]
source = 0
size = [1280, 720]
[ir]
source = "ir clip.mp4"
profile = "lepton"
[fusion]
method = "ml"
output_size = [640, 360]
masks = [[0, 0, 32, 8]]
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "ir clip.mp4").touch()

    def load(text, encoding="utf-8", **options):
        (tmp_path / "rig.toml").write_bytes(text.encode(encoding))
        return read_launch(tmp_path / "rig.toml", options)

    return load


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_files_plan_a_fusing_node(path, monkeypatch):
    monkeypatch.setenv("CAMERA_PASSWORD", "secret")
    planned = plan(read_launch(find_launch_file(path.stem), {}), path.parent)
    assert {"fusion", "alignment"} <= {part.name for part in planned.specs}


def test_paths_start_at_the_files_folder(load, tmp_path):
    assert load(CLEAN).ir.source == str(tmp_path / "ir clip.mp4")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n\r\n"),
        ("version", "\ufeffversion"),
        ("version = 1", ""),
        ("[camera]\nsource = 0", "[Camera]\nSOURCE = '0'"),
        ("[1280, 720]", "'1280 x 720'"),
        ("output_size", "output-size"),
        ("lepton", "Lepton"),
        ('"ml"', '"ML"'),
        ("[0, 0, 32, 8]", "'0,0,32,8'"),
    ],
)
def test_a_file_as_people_type_it_means_the_same(load, old, new):
    assert load(CLEAN.replace(old, new)) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("method", "metod", "fusion: unknown key 'metod'; did you mean 'method'"),
        ("[camera]", "[camra]", "unknown key 'camra'; did you mean 'camera'"),
        ('"ml"', '"avg"', "fusion.method: 'avg' is unknown; did you mean 'average'"),
        ("[fusion]", "[gizmo]", "unknown key 'gizmo'; choose from"),
        ("[ir]", "[microphone]", "did you mean 'mic'"),
        ("version = 1", "objects.treshold = 1", "objects: .*did you mean 'threshold'"),
        ("version = 1", "speech.strictness = 9", "speech.strictness: input should be less"),
        ("version = 1", "record = {path = 'a.mcap', split_s = 0}", "record.split_s: input"),
        ("version = 1", "record = {path = 'a.mcap', split = 1}", "did you mean 'split_s'"),
        ("version = 1", "record = 'a.mcap'", r"write \[record\] on a line"),
        ("version = 1", "version = 2", "reads version 1, not 2"),
        ("source = 0", "", "camera: give either 'source' or 'command'"),
        ("source = 0", "source = 0\nSource = 1", "'source' is given twice"),
        ("source = 0", "source = 0\nrate_hz = nan", "camera.rate_hz"),
        ("1280", "99999", "camera.size: input should be less than or equal to 8192"),
        ("[1280, 720]", "'HD'", "is not a size"),
        ("32, 8", "32", "is not a box"),
        ("ir clip", "other", "other.mp4 does not exist"),
        ("version = 1", "mic = 0", r"write \[mic\] on a line"),
        ("version = 1", "viewer.listen = '0.0.0.0:80'", "the port goes in `port`"),
        ("source = 0", "source = zero", "not valid TOML.*line 3"),
        ("source = 0", "source =\u00a00", "line 3.*retype the no-break space"),
        ("source = 0", "source = \u201c0\u201d", "retype the left double quotation mark"),
        pytest.param("version = 1", "a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("version = 1", "#" * (2 << 20), "over the limit", id="large"),
    ],
)
def test_a_mistake_names_the_key_and_the_remedy(load, old, new, message):
    with pytest.raises(InputError, match=rf"rig\.toml.*{message}"):
        load(CLEAN.replace(old, new))


def test_another_encoding_is_named(load):
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(CLEAN, "utf-16")


def test_options_override_the_file(load):
    launch = load(CLEAN, camera={"source": "sim"}, fusion={"method": "map", "output_size": None})
    assert (launch.camera.source, launch.camera.size) == ("sim", None)
    assert (launch.fusion.method, launch.fusion.output_size) == ("map", (640, 360))


def test_every_key_has_a_description():
    found = [each for module in (launch, tables) for each in vars(module).values()]
    models = {each for each in found if type(each) is type(BaseModel) and each is not BaseModel}
    assert {launch.Launch, tables.Depth, tables.Plugin} <= models
    for model in models:
        assert [key for key, field in model.model_fields.items() if not field.description] == []
    assert all(key.metadata["description"] for key in dataclasses.fields(RecordOptions))
