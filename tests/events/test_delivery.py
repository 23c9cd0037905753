import base64
import json
import os
import resource
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

import fusewire
from fusenode.core.errors import InputError
from fusenode.events.delivery import outbox
from fusenode.events.delivery.dispatcher import Dispatcher
from fusenode.events.drawing import snapshot
from fusenode.runtime.planning.description import describe
from fusewire import Image, topics
from fusewire.codec import fit_for_json
from testbed import needs
from testbed.alarm_folders import alarm
from testbed.harness import START_S, Node, eventually, until
from testbed.receivers import Listener, Mosquitto, WebServer, sighting
from tests.events.watching import GATE, INSIDE, Watch, at, planned

RULE = GATE + "rules.intruder = {object = 'person', zone = 'gate', cooldown_s = 0}\n"


def visit(watch, second):
    watch.see(second, second + 0.1, INSIDE)
    watch.see(second + 0.1, second + 0.2)


def delivery(watch, receiver):
    return watch.worker.status()["delivery"][receiver]


@pytest.fixture
def server():
    with WebServer() as server:
        yield server


def test_a_webhook_gets_the_same_json_and_a_slow_one_holds_nothing_up(tmp_path, server):
    url = server.url.replace("//", "//me:p@ss/w@") + "/hook?token=abc"
    watch = Watch(tmp_path, RULE + f"webhook = {{url = '{url}', headers.X-Key = 'k'}}")
    server.may_answer.clear()
    for second in range(5):
        visit(watch, second)
    assert (len(watch.alarms), server.accepted) == (10, [])
    server.may_answer.set()
    eventually(lambda: server.accepted == watch.alarms)
    path, headers = server.requests[0]
    assert (path, headers["X-Key"]) == ("/hook?token=abc", "k")
    assert base64.b64decode(headers["Authorization"].split()[1]) == b"me:p@ss/w"
    assert headers["Idempotency-Key"] == watch.alarms[0]["id"] + "/0"
    watch.stop()


@pytest.mark.parametrize("status", [302, 401, 503])
def test_the_newest_alarms_wait_through_a_failure_and_a_restart(tmp_path, server, status):
    server.status, text = status, RULE + f"webhook = {{url = '{server.url}', max_queued = 4}}"
    before = Watch(tmp_path, text)
    for second in range(3):
        visit(before, second)
    eventually(lambda: before.worker.fault == "not delivering")
    report = delivery(before, "webhook")
    assert (report["waiting"], report["dropped"], str(status) in report["error"]) == (4, 2, True)
    before.stop()
    server.status = 200
    Watch(tmp_path, text).stop()
    Watch(tmp_path, text).stop()
    assert server.accepted == before.alarms[2:]
    assert {path for path, _ in server.requests} == {"/"}


def test_a_rejected_alarm_is_a_fault_and_does_not_block_the_next(tmp_path, server):
    server.status = 422
    watch = Watch(tmp_path, RULE + f"webhook.url = '{server.url}'")
    visit(watch, 0)
    eventually(lambda: delivery(watch, "webhook")["dropped"] == 2)
    assert watch.worker.fault == "not delivering"
    server.status = 200
    visit(watch, 1)
    watch.stop()
    assert (server.accepted, watch.worker.fault) == (watch.alarms[2:], None)


def test_an_at_sign_in_a_webhooks_path_is_not_a_login(tmp_path, server):
    watch = Watch(tmp_path, RULE + f"webhook.url = '{server.url}/hook/a@127.0.0.1:1/b'")
    visit(watch, 0)
    watch.stop()
    assert [(path, headers["Authorization"]) for path, headers in server.requests] == [
        ("/hook/a@127.0.0.1:1/b", None)
    ] * 2


def test_a_node_that_starts_on_a_full_disk_still_delivers(tmp_path, server):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    plan = planned(tmp_path, RULE + f"webhook.url = '{server.url}'")
    dispatcher_keys = plan.specs[0].options["delivery"]
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))  # No file can grow.
    try:
        dispatcher = Dispatcher([], [], **dispatcher_keys)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    dispatcher.send([sent := alarm("intruder", at(0))], {"rules": {}, "zones": {}})
    dispatcher.close()
    assert (server.accepted, dispatcher.fault) == ([sent], "cannot save alarms")


@pytest.mark.parametrize("box", [[1, 2, 3], [0, 0, float("nan"), 9], [0, 0, 1e12, 9]])
def test_a_malformed_box_does_not_cost_the_snapshot(box):
    raised = alarm("intruder", at(0), evidence=fit_for_json([{"box": box, "size": [64, 48]}]))
    assert snapshot(np.zeros((48, 64), np.uint8), raised, {}, 64)


def test_the_brokers_address_may_be_a_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("BROKER", "127.0.0.1")
    (spec,) = planned(tmp_path, RULE + "mqtt.host = '${env:BROKER}'").specs
    assert spec.options["delivery"]["mqtt"]["host"] == "127.0.0.1"


def test_a_damaged_queue_is_set_aside_and_a_shared_one_is_refused(tmp_path, server, monkeypatch):
    monkeypatch.setattr(outbox, "_LOCK_WAIT_S", 0)
    (queue := Path(os.environ["STATE_DIRECTORY"], "alarms.sqlite")).write_bytes(b"x" * 5000)
    watch = Watch(tmp_path, text := RULE + f"webhook.url = '{server.url}'")
    with pytest.raises(InputError, match="another node"):
        Watch(tmp_path, text)
    visit(watch, 0)
    watch.stop()
    assert (server.accepted, queue.with_suffix(".damaged").exists()) == (watch.alarms, True)
    assert queue.stat().st_mode & 0o077 == 0


def test_secrets_stay_out_of_descriptions_and_errors(tmp_path):
    text = """webhook = {url = 'https://me:hunter2@127.0.0.1/hunter2', headers.A = 'hunter2'}
    mqtt = {host = '127.0.0.1', username = 'me', password = 'hunter2'}"""
    plan = planned(tmp_path, text)
    assert "hunter2" not in json.dumps(describe(plan.launch, plan.routings[""], {}))
    for wrong in (
        "webhook.url = 'host/hunter2'",
        "webhook.url = ['hunter2']",
        "webhook = {url = 'http://127.0.0.1', headers.A = \"hunter2\\n\"}",
        "mqtt = {host = 'me:hunter2@127.0.0.1'}",
        "mqtt = {host = '127.0.0.1', username = 'me', password = ['hunter2']}",
    ):
        with pytest.raises(InputError) as error:
            planned(tmp_path, wrong)
        assert "hunter2" not in str(error.value)


@pytest.mark.slow
def test_mqtt_gets_alarms_states_snapshots_temperatures_and_discovery(tmp_path):
    with Mosquitto(tmp_path) as broker, Listener(broker.port) as heard:
        mqtt = f"mqtt = {{host = '127.0.0.1', port = {broker.port}, name = 'mast'}}\n"
        rig = "camera.source = 'sim'\nir.source = 'sim'\n" + mqtt
        watch = Watch(tmp_path, rig + RULE.replace("intruder", '"a/#+ <b>"'))
        eventually(lambda: heard.payloads("/availability") == [b"online"])
        counts = np.full((6, 8), 29315, np.uint16)
        watch.give(
            Image(topics.FUSED, np.full((480, 640, 3), 99, np.uint8), at(1)),
            Image("ir/image", counts, at(1), meta={"kelvin_per_count": 0.01}),
        )
        visit(watch, 1)
        eventually(
            lambda: heard.alarms() == watch.alarms and b"20.0" in heard.payloads("celsius")[-1]
        )
        eventually(lambda: heard.payloads("/state") == [b"blind", b"alarm", b"clear"])
        (jpeg,) = heard.payloads("/snapshot")
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1).shape == (480, 640, 3)
        watch.stop()
        eventually(lambda: heard.payloads("/availability")[-1] == b"offline")
        configs = {each["name"]: each for each in map(json.loads, heard.payloads("/config"))}
        used = {message.topic for message in heard.messages}
        assert {len(topic.split("/")) for topic in used} == {3, 5}
        assert {
            configs["a/#+ <b>"]["state_topic"],
            configs["a/#+ <b> snapshot"]["image_topic"],
        } < used
        assert configs["gate highest temperature"]["state_topic"] in used

        renamed = Watch(tmp_path, rig + RULE)
        eventually(
            lambda: heard.payloads("/config").count(b"") == 3 and b"" in heard.payloads("/state")
        )
        renamed.stop()


@pytest.mark.slow
def test_alarms_are_repeated_for_a_home_assistant_that_has_just_started(tmp_path):
    with Mosquitto(tmp_path) as broker, Listener(broker.port) as heard:
        watch = Watch(tmp_path, RULE + f"mqtt = {{host = '127.0.0.1', port = {broker.port}}}")
        visit(watch, 0)
        eventually(lambda: heard.alarms() == watch.alarms)
        heard.client.publish("homeassistant/status", "online")
        eventually(lambda: heard.alarms() == watch.alarms * 2)
        watch.stop()


@pytest.mark.slow
def test_mqtt_verifies_the_broker_and_logs_in(tmp_path, caplog):
    key, cert, users = (tmp_path / name for name in ("key.pem", "cert.pem", "users"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([needs.program("openssl"), *request.split(), *names], check=True)
    subprocess.run(
        [needs.program("mosquitto_passwd"), "-c", "-b", users, "me", "hunter2"], check=True
    )
    settings = f"certfile {cert}", f"keyfile {key}", f"password_file {users}"
    (tmp_path / "password").write_text("hunter2\n")
    with (
        Mosquitto(tmp_path, *settings) as broker,
        Listener(broker.port, login=("me", "hunter2"), ca_file=cert) as heard,
    ):
        text = RULE + f"[mqtt]\nhost = '127.0.0.1'\nport = {broker.port}\nusername = 'me'\n"
        for second, (keys, complaint) in enumerate(
            [
                ("tls = true\npassword = 'hunter2'", "certificate verify failed"),
                ("ca_file = 'cert.pem'\npassword = 'hunter3'", "refuses the login"),
            ]
        ):
            watch = Watch(tmp_path, text + keys)
            visit(watch, second)
            eventually(lambda: complaint in str(delivery(watch, "mqtt")["error"]))  # noqa: B023
            watch.stop()
        Watch(tmp_path, text + "ca_file = 'cert.pem'\npassword = '${file:password}'").stop()
        eventually(lambda: len(heard.alarms()) == 4)
    assert "hunter" not in caplog.text


@pytest.mark.slow
def test_an_alarm_survives_the_kill_of_both_the_broker_and_the_node(tmp_path):
    with Mosquitto(tmp_path) as broker:
        launch = tmp_path / "watch.toml"
        launch.write_text(RULE + f"mqtt = {{host = '127.0.0.1', port = {broker.port}}}")
        with Node("run", launch) as node, node.subscribe(topics.ALARM, topics.RULES) as reports:
            reports.wait_ready(START_S)
            status = until(reports, lambda message: message.topic == topics.RULES)
            broker.kill()
            kinds = {"objects/hypothesis": fusewire.Hypothesis}
            with fusewire.Publisher(kinds, endpoint=node.endpoint) as recogniser:
                eventually(lambda: recogniser.subscriber_count("objects/hypothesis"))
                recogniser.publish(sighting(status.stamp_ns, INSIDE))
                first = until(reports, lambda message: message.topic == topics.ALARM).data
        broker.start()
        with Listener(broker.port) as heard, Node("run", launch):
            start, end = eventually(lambda: heard.alarms()[1:] and heard.alarms()[:2], START_S)
        assert (start, end["id"], end["final"]) == (first, first["id"], True)
