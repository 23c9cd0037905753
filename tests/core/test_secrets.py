import os
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode import InputError
from fusenode.core.secrets import Secrets
from fusenode.core.urls import Url
from fusenode.runtime.planning.launch_file import read_launch
from fusenode.runtime.planning.plan import plan
from testbed.harness import Node, error_of, fusenode, take
from testbed.network_cameras import DelayingProxy, MockRtspCamera, url_of

PASSWORD = "hunter2 p@ss/w#r?d%41&=é:'hunter3"
PARTS = """
import fusenode, fusewire

class Length(fusenode.Worker):
    def __init__(self, login):
        self.inputs, self.outputs = ["camera/image"], {"length/event": fusewire.Event}
        self.length = len(login["tokens"][0])

    def update(self, message, now_ns):
        yield fusewire.Event("length/event", {"length": self.length}, message.stamp_ns)

class Careless(fusenode.Worker):
    def __init__(self, token, url):
        self.inputs, self.outputs, self.secrets = ["mic/audio"], {}, [token, url]

    def status(self):
        return {"logins": self.secrets}

    def update(self, message, now_ns):
        raise KeyError(self.secrets)
"""
# It gives frames only with the right password, and is careless with it.
CAMERA_SCRIPT = """
echo "logging in with $PASSWORD at rtsp://me:hunter4@camera/a" >&2
[ "$PASSWORD" = "$(cat password)" ] && while head -c 3072 /dev/urandom; do sleep 0.1; done
"""


def filled(text, **variables):
    with mock.patch.dict(os.environ, variables):
        return Secrets(Path()).fill_in(text)


def planned(folder, text, host=None):
    (folder / "rig.toml").write_text(text)
    return plan(read_launch(folder / "rig.toml", {}), folder, host)


@pytest.mark.slow
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_secret_arrives_whole_in_a_text_a_login_and_a_parameter(secret):
    assert filled("a ${env:S} b", S=secret) == f"a {secret} b"
    written = "rtsp://me:${env:S}@${env:HOST}/a?token=${env:S}&b=c"
    url = urlsplit(Url.parse(filled(written, S=secret, HOST="camera:554")).for_ffmpeg())
    assert (url.hostname, url.port, unquote(url.password)) == ("camera", 554, secret)
    assert parse_qs(url.query) == {"token": [secret], "b": ["c"]}


def test_a_secret_may_be_a_whole_url_and_is_not_searched_for_references():
    assert filled("${env:URL}/101", URL="rtsp://me:${env:X}@a") == "rtsp://me:${env:X}@a/101"


@pytest.mark.parametrize(
    "text", ["$", "a$$b", "$X", "${X}", "${env}", "${env:0:3}", "${file:-a}", "${file:2}", "${env:"]
)
def test_other_dollars_stay(text):
    assert filled(text) == text


def test_a_reference_can_be_escaped():
    assert filled("$${env:ABSENT}") == "${env:ABSENT}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("camera.source = 'rtsp://a:${env:ABSENT}@b'", "camera: .*set the environment variable"),
        ("mic.source = '${file:absent}'", "mic: cannot read .*absent"),
        ("mic.source = '${file:empty}'", "has no value; write it into"),
        ("mic.source = '${env:LATIN}'", "is not UTF-8"),
        ("mic.source = '${env:MISTYPED}'", "must be a URL"),
        ("workers.a = {use = 'a:A', b = ['${env:ABSENT}']}", "workers.a: .*ABSENT"),
        ("ir.command = 'grab ${env:MISTYPED}'", "pass the secret in 'env'"),
        ("ir = {command = 'grab', env.A = ['hunter2']}", "ir.env.A: input should be"),
        ("ir = {source = 'sim', env.A = 'hunter2'}", "are for a command"),
        ("rigs.a.viewer.note = '${env:MISTYPED}'", "rigs.a.viewer.note: this value is published"),
    ],
)
def test_a_mistake_names_its_remedy_and_no_secret(tmp_path, monkeypatch, text, message):
    monkeypatch.setenv("MISTYPED", "me:hunter2@camera/a")
    monkeypatch.setenv("LATIN", os.fsdecode(b"hunter\xe9"))
    (tmp_path / "empty").write_text("\n")
    with pytest.raises(InputError, match=message) as raised:
        planned(tmp_path, text)
    assert "hunter" not in str(raised.value)


@pytest.mark.slow
def test_only_the_host_that_runs_a_part_needs_its_secret(tmp_path):
    (tmp_path / "site.toml").write_text("""
        insecure = true
        camera.source = "${file:secrets/url}"
        hosts.mast = {address = "mast.invalid", runs = ["camera"]}
        hosts.desk = {address = "desk.invalid"}
    """)
    check = "run", tmp_path / "site.toml", "--check", "--host"
    assert "fusion" in fusenode(*check, "desk").stdout
    assert f"camera: cannot read {tmp_path}/secrets/url" in error_of(*check, "mast")


def test_state_files_keep_their_names(tmp_path, monkeypatch):
    def name(password):
        text = f"camera.source = 'rtsp://me:{password}@camera.invalid/a'"
        return Path(planned(tmp_path, text).specs[0].state_file).name

    assert name("pa$$") == "7ae3ccd2-fusion.json"  # as release 0.1.0 named it
    monkeypatch.setenv("PASSWORD", "old")
    before = name("${env:PASSWORD}")
    monkeypatch.setenv("PASSWORD", "new")
    assert name("${env:PASSWORD}") == before


def test_a_password_among_a_commands_words_needs_consent(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PASSWORD", "a/b c")
    text = "camera.command = 'grab url=rtsp://me:${env:PASSWORD}@camera -p ${env:PASSWORD}'"
    command = planned(tmp_path, f"{text}\ncamera.secret_arguments = true").specs[-1]
    assert command.options["command"] == ["grab", "url=rtsp://me:a%2Fb%20c@camera", "-p", "a/b c"]
    planned(tmp_path, "camera.command = 'grab rtsp://camera:554/a'")
    assert not caplog.messages
    planned(tmp_path, "camera.command = 'grab rtsp://me:hunter2@camera/a'")
    assert "every user of this machine can read" in caplog.text


@pytest.mark.slow
def test_secrets_reach_their_parts_and_nothing_else(tmp_path):
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    (tmp_path / "parts.py").write_text(PARTS)
    (tmp_path / "camera.sh").write_text(CAMERA_SCRIPT)
    environment = {**os.environ, "TOKEN": "hunter5"}
    with MockRtspCamera(login=f"me:{PASSWORD}") as camera, DelayingProxy(camera.port) as network:
        (rig := tmp_path / "rig.toml").write_text(f"""
            state = "state"
            record.path = "a.mcap"
            camera.source = "{url_of(network.port, "visible", "me:${file:password}")}"
            workers.length = {{use = "parts:Length", login.tokens = ["${{env:TOKEN}}"]}}
            [ir]
            command = "sh camera.sh"
            size = "64x48"
            format = "gray"
            env = {{PASSWORD = "${{file:password}}", WRITTEN_OUT = "hunter6", PIN = 1234}}
        """)
        with Node("run", rig, env=environment) as node:
            with node.subscribe("ir/image") as frames, node.subscribe("length/event") as lengths:
                take(frames, 5)
                assert take(lengths, 5)[-1].data == {"length": len("hunter5")}
            network.is_up = False
            network.cut()
            parts = node.parts_when(lambda p: p["camera"]["status"]["camera/image"]["error"])
            with node.subscribe("node/launch") as launches:
                seen = [repr(parts), repr(take(launches, 1)[0].data)]
            seen += [Path(f"/proc/{part['pid']}/cmdline").read_text() for part in parts.values()]
            commands = psutil.Process(parts["ir"]["pid"]).children()
            seen += [" ".join(command.cmdline()) for command in commands]
            node.press_ctrl_c()
            seen.append(log := node.finish())
    assert "logging in with *** at rtsp://camera\n" in log

    (tmp_path / "password").unlink()
    for command in (("process", "-o", tmp_path / "out"), ("replay", "--rate", "max")):
        with mock.patch.dict(os.environ, environment):
            result = fusenode(*command, tmp_path / "a.mcap", "--launch", rig)
        assert result.returncode == 0, result.stderr
    written = [tmp_path / "a.mcap", *tmp_path.glob("out/a/*"), *tmp_path.glob("state/*")]
    seen += [file.read_text("latin-1") for file in written]
    assert [text for text in seen if "hunter" in text] == []


@pytest.mark.slow
def test_a_plug_ins_errors_and_status_hide_its_secrets(tmp_path):
    (tmp_path / "parts.py").write_text(PARTS)
    (tmp_path / "rig.toml").write_text("""
        mic.source = "sim"
        workers.careless = {use = "parts:Careless", token = "${env:TOKEN}", url = "${env:URL}"}
    """)
    secrets = {"TOKEN": PASSWORD, "URL": "https://me:hunter4@hooks.invalid/hunter5"}
    with Node("run", tmp_path / "rig.toml", env=os.environ | secrets) as node:
        parts = node.parts_when(lambda p: p["careless"]["last_error"] and p["careless"]["status"])
        node.press_ctrl_c()
        log = node.communicate()[1]
    assert 'KeyError: ["***"' in log
    assert "hunter" not in log + repr(parts)


@pytest.mark.slow
def test_a_failing_commands_last_words_are_shown(tmp_path):
    (tmp_path / "rig.toml").write_text("""camera.command = ["sh", "-c", "printf busy >&2"]""")
    assert "busy" in fusenode("run", tmp_path / "rig.toml").stderr


@pytest.mark.slow
def test_the_rtsp_bridge_takes_a_reference():
    assert "ABSENT" in error_of("bridge", "rtsp", "rtsp://me:${env:ABSENT}@camera.invalid/a")
