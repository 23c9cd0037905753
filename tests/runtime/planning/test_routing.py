import json

import pytest

from fusenode import InputError
from fusenode.runtime.planning.checking import check
from fusenode.runtime.planning.description import describe
from fusenode.runtime.planning.launch_file import SHIPPED, read_launch
from fusenode.runtime.planning.plan import plan
from fusenode.workers.imagers import ImagerSettings

OBJECTS, SPEECH = SHIPPED / "demo" / "objects", SHIPPED / "demo" / "speech"
RIG = f"""
[sensors]
day = {{kind = "camera", source = "sim"}}
nir = {{kind = "Camera", source = "sim"}}
heat = {{kind = "thermal", source = "sim"}}
range = {{kind = "depth", command = "cat", size = "4x4", format = "gray16le"}}
left = {{kind = "microphone", source = "sim"}}
right = {{kind = "microphone", source = "sim"}}
[recognizers]
tools = {{model = "{OBJECTS}", inputs = "nir", Max-Angle-Deg = 5}}
commands = {{model = "{SPEECH}", inputs = ["nir", "right"]}}
[fusion]
method = "ml"
"""


@pytest.fixture
def planned(tmp_path):
    def planned(text, **options):
        (tmp_path / "rig.toml").write_text(text)
        return plan(read_launch(tmp_path / "rig.toml", options), tmp_path)

    return planned


def described(planned):
    return describe(planned.launch, planned.routings[""], {})


def test_the_short_tables_plan_the_same_parts_as_the_named_ones(planned):
    short = f"""
        state = "state"
        models = ["{OBJECTS}"]
        objects = {{topic = "ir", threshold = 0.5}}
        camera.source = "sim"
        ir.source = "sim"
        mic.source = "sim"
    """
    named = f"""
        state = "state"
        recognizers.objects = {{model = "{OBJECTS}", inputs = ["ir"], threshold = 0.5}}
        sensors.camera = {{kind = "camera", source = "sim"}}
        sensors.ir = {{kind = "thermal", source = "sim"}}
        sensors.mic = {{kind = "microphone", source = "sim"}}
    """
    assert planned(short).specs == planned(named).specs
    given = {"camera": {"source": "sim", "size": "32x24"}, "ir": {"rate_hz": 9}, "mic": {}}
    given["mic"]["source"] = None
    assert planned(short, **given).specs == planned(named, **given).specs != planned(named).specs


def test_the_description_lists_streams_and_recognisers(planned):
    node = described(planned(RIG))
    assert node["sensors"] == ["day/image", "heat/image"]
    assert node["streams"]["range"] == {"kind": "depth", "topic": "range/image"}
    assert node["recognizers"] == {
        "tools": {"kind": "objects", "topic": "tools/hypothesis", "inputs": ["nir/image"]},
        "commands": {
            "kind": "speech",
            "topic": "commands/hypothesis",
            "inputs": ["right/audio", "nir/image"],
        },
    }


def test_the_description_hides_a_named_sensors_secrets(planned):
    text = """
        sensors.a = {kind = "camera", source = "rtsp://me:hunter2@camera.invalid/hunter2"}
        sensors.b = {kind = "depth", command = "cat hunter2", env = {PIN = "hunter2"}}
    """
    assert "hunter2" not in json.dumps(described(planned(text)))


@pytest.mark.parametrize(
    ("inputs", "imagers", "aligns"),
    [
        ('["nir", "day"]', ["nir/image", "day/image"], True),
        ('"heat"', [None, "heat/image"], False),
        ('"nir"', ["nir/image", None], False),
    ],
)
def test_fusion_reads_only_the_chosen_sensors(planned, inputs, imagers, aligns):
    specs = {spec.name: spec for spec in planned(f"{RIG}inputs = {inputs}").specs}
    assert (specs["fusion"].options["imagers"], "alignment" in specs) == (imagers, aligns)


def test_each_input_gets_its_own_settings_and_the_shared_ones_go_to_the_thermal_camera(planned):
    fusion = """inputs = ["day", "nir", "heat"]
        palette = "black-hot"
        sensors.nir = {align = false, masks = ["1,2,3,4"]}"""
    specs = {spec.name: spec.options for spec in planned(RIG + fusion).specs}
    nir, heat = (ImagerSettings(**other) for other in specs["fusion"]["others"])
    assert nir == ImagerSettings("nir", "camera", align=False, masks=((1, 2, 3, 4),))
    assert heat == ImagerSettings("heat", "thermal", palette="black-hot")
    assert specs["alignment"]["imagers"] == ["day/image", "heat/image"]


@pytest.mark.parametrize(
    ("text", "identity"),
    [
        ("camera = {source = 'sim', size = '64x48'}\nir.source = 'sim'", "b3f0d43a"),
        ("ir.command = 'cat -'", "dd3b8318"),
        ("[fusion]", "7682c6d7"),
    ],
)
def test_state_files_keep_the_names_that_version_0_1_0_gave_them(planned, text, identity):
    fusion = planned(f"state = 'state'\n{text}").specs[0]
    assert fusion.state_file.endswith(f"/{identity}-fusion.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('method = "ml"', 'inputs = ["day", "heat", "nir", "a/b", "c/d"]', "at most 4 sensors"),
        ('method = "ml"', "sensors.nir.align = false", "'nir' is not an input that fusion aligns"),
        ('method = "ml"', 'inputs = ["day", "nir"]\nsensors.nir.palette = "auto"', "not thermal"),
        ('method = "ml"', 'inputs = ["heat", "day"]', "put a camera first"),
        ('method = "ml"', 'inputs = ["day", "range"]', "fusion.inputs: .*remove 'range'"),
        ('method = "ml"', 'inputs = ["day", "day"]', "named twice"),
        ('method = "ml"', 'inputs = "dya"', "no sensor named 'dya'; did you mean 'day'"),
        ('kind = "Camera", ', "", "sensors.nir: 'kind' is missing"),
        ('"Camera"', '"camra"', "sensors.nir: .*did you mean 'camera'"),
        ('"Camera"', '"camera", profile = "lepton"', "sensors.nir: unknown key 'profile'"),
        ('"4x4"', '"0x4"', "sensors.range.size: input should be greater"),
        ("nir = {", "fused = {", "sensors.fused: this name is taken"),
        ("tools = {", "day = {", "recognizers.day: this name is taken"),
        ("[sensors]\nday", "camera.source = 'sim'\n[sensors]\ncamera", "sensors.camera: this name"),
        ("Deg = 5", "Deg = 500", "recognizers.tools.max_angle_deg: input should be less"),
        ("Max-Angle-Deg", "strictness", "recognizers.tools: unknown key 'strictness'"),
        ('inputs = "nir"', 'inputs = "left"', "recognizers.tools: .*pictures"),
        ('inputs = "nir"', 'kind = "speech"', "is a model for objects"),
        (f'model = "{SPEECH}", ', "", "recognizers.commands: 'model' is missing"),
        ("[sensors]", f"models = ['{OBJECTS}', '{OBJECTS}']\n[sensors]", r"\[recognizers.NAME\]"),
    ],
)
def test_a_mistake_names_its_key_and_the_remedy(planned, old, new, message):
    with pytest.raises(InputError, match=message):
        planned(RIG.replace(old, new))


def test_an_external_sensor_is_routed_by_its_kind_and_not_captured(planned):
    text = "camera.source = 'sim'\nsensors.heat = {kind = 'thermal', external = true%s}"
    found = planned(text % "")
    assert [spec.name for spec in found.specs if spec.role == "source"] == ["camera"]
    assert found.routings[""].others[0].kind == "thermal"
    assert described(found)["sensors"] == ["camera/image", "heat/image"]
    with pytest.raises(InputError, match="remove 'scale'"):
        planned(text % ", scale = 2")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("kind = 'microphone'", "'source' is missing"),
        ("kind = 'depth', source = 'sim'", "no depth"),
    ],
)
def test_a_sensor_needs_a_source_that_can_give_its_kind(planned, table, message):
    with pytest.raises(InputError, match=message):
        planned(f"sensors.a = {{{table}}}")


def test_check_shows_what_a_recogniser_reads_and_warns_if_nothing_gives_it(planned, caplog):
    text = f"[rigs.a]\nrecognizers.tools = {{model = '{OBJECTS}', inputs = 'ir'}}\n"
    assert "a/tools: worker, reading ir" in check(planned(text + "ir.source = 'sim'"))
    assert not caplog.text
    check(planned(text + "camera.source = 'sim'"))
    assert "a/tools reads ir/image, but the rig has no such sensor" in caplog.text
