import pytest

from fusenode.core.errors import InputError
from fusenode.runtime.planning.launch_file import read_launch
from fusenode.runtime.planning.plan import plan
from fusewire import keys
from testbed.harness import error_of, fusenode

SITE = """
insecure = true
mic.source = "sim"
[rigs.front]
camera.source = "on-the-mast.mp4"
ir.source = "sim"
[hosts.desk]
address = "desk.local"
[hosts.mast]
address = "10.0.0.2:7700"
compression_to.desk = "Lossless"
runs = ["mic", "front.camera", "front.ir"]
"""


def planned(folder, text, host=None):
    (folder / "site.toml").write_text(text)
    return plan(read_launch(folder / "site.toml", {}), folder, host)


def test_each_host_runs_its_share_and_needs_only_its_own_files(tmp_path):
    desk = planned(tmp_path, SITE, "desk")
    assert [s.prefix + s.name for s in desk.specs] == [
        "front/fusion",
        "front/alignment",
        "link-mast",
    ]
    assert desk.specs[0].options["sensors"] == ["camera/image", "ir/image"]
    link = {"host": "mast", "peer": "tcp://10.0.0.2:7700", "compression": "lossless"}
    assert desk.specs[-1].options == link | {"lossless": []}
    with pytest.raises(InputError, match=r"rigs\.front\.camera: .*does not exist"):
        planned(tmp_path, SITE, "mast")
    (tmp_path / "on-the-mast.mp4").touch()
    mast = planned(tmp_path, SITE, "mast")
    assert [s.prefix + s.name for s in mast.specs] == [
        "mic",
        "front/camera",
        "front/ir",
        "link-desk",
    ]
    assert mast.network.address == "tcp://0.0.0.0:7700"


def test_runs_names_sensors_and_recognisers_and_what_is_recorded_crosses_losslessly(tmp_path):
    site = """
        insecure = true
        record.path = "a.mcap"
        sensors.nir = {kind = "camera", source = "sim"}
        recognizers.tools = {model = "only-on-the-mast", inputs = "nir"}
        recognizers.taught = {kind = "objects"}
        hosts.desk.address = "desk.local"
        hosts.mast = {address = "mast.local", runs = ["nir", "tools"]}
    """
    desk = planned(tmp_path, site, "desk")
    assert [spec.name for spec in desk.specs] == ["fusion", "taught", "link-mast"]
    assert [each["topic"] for each in desk.specs[1].options["inputs"]] == ["nir/image"]
    assert "nir/image" in desk.specs[-1].options["lossless"]
    assert [each.name for each in desk.routings[""].recognizers] == ["tools", "taught"]
    with pytest.raises(InputError, match=r"recognizers\.tools: .*only-on-the-mast"):
        planned(tmp_path, site, "mast")


def test_a_host_knows_itself_by_its_key_and_lets_the_others_in(tmp_path):
    site = SITE.replace("insecure = true", "") + f"key = '{'AB' * 32}'"
    own = keys.create_own()
    with pytest.raises(InputError, match=f"key is missing there; write {own}"):
        planned(tmp_path, site.replace('"desk.local"', f"'desk'\nkey = '{'cd' * 32}'"))
    desk = planned(tmp_path, site.replace('"desk.local"', f"'desk'\nkey = '{own}'"))
    assert (desk.network.allowed, desk.network.insecure) == (["ab" * 32], False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("insecure = true", "", "hosts.desk.key is missing"),
        ('"front.ir"', '"front.irr"', "hosts.mast.runs: .* did you mean 'front.ir'"),
        ('"desk.local"', '"desk.local"\nruns = "mic"', "desk and mast would each run mic"),
        ('"desk.local"', '"desk.local"\nruns = []', "none runs front.fusion"),
        ("insecure = true", "endpoint = 'tcp://0.0.0.0:1'", "endpoint: .*--listen"),
        ("rigs.front", "rigs.mast", "'mast' is taken"),
        ("to.desk", "to.dek", "did you mean 'desk'"),
        ("10.0.0.2:7700", "http://mast", "hosts.mast.address"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        planned(tmp_path, SITE.replace(old, new), "desk")


@pytest.mark.slow
def test_check_lists_the_parts_and_starts_nothing(tmp_path):
    (tmp_path / "rig.toml").write_text("camera.source = '/dev/video99'\nrecord.path = 'a.mcap'")
    result = fusenode("run", tmp_path / "rig.toml", "--check")
    assert (result.returncode, result.stderr) == (0, "")
    assert [line.partition(":")[0] for line in result.stdout.splitlines()] == [
        "fusion",
        "camera",
        "recorder",
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["rig.toml"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "camera = {source = 'sim', format = 'MJPG'}",
            "camera: the simulator has no option 'format'",
        ),
        ("rigs.a.workers.b.use = 'nowhere:Thing'", "rigs.a.workers.b: cannot load"),
        ("camera.source = 'sim'\nfusion.calibration = 'rig.toml'", "fusion: "),
        ("mic.source = 'sim'\nlisten = '0.0.0.0'", "fusenode keys"),
    ],
)
def test_check_names_what_a_run_would_trip_over(tmp_path, text, message):
    (tmp_path / "rig.toml").write_text(text)
    assert message in error_of("run", tmp_path / "rig.toml", "--check")
