"""A real Mosquitto and a web server on loopback, and a pretended recogniser to raise alarms."""

import getpass
import json
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from fusewire import Hypothesis
from testbed import needs
from testbed.harness import eventually, free_port

SIZE = (640, 480)


def sighting(stamp_ns, *feet, label="person", score=0.9, topic="objects/hypothesis"):
    """One frame, with an object at each foot point, given as shares of the picture."""
    objects = [
        {"label": label, "score": score, "box": [x * SIZE[0] - 20, y * SIZE[1] - 100, 40, 100]}
        for x, y in feet
    ]
    times = {"id": stamp_ns, "start_ns": stamp_ns, "end_ns": stamp_ns}
    data = {**times, "revision": 0, "final": True, "confidence": score, "objects": objects}
    return Hypothesis(topic, data, stamp_ns, meta={"size": list(SIZE)})


class Mosquitto:
    """`settings` are further lines of its configuration."""

    def __init__(self, folder, *settings):
        self.port, self._config = free_port(), folder / "mosquitto.conf"
        lines = [f"listener {self.port} 127.0.0.1", f"user {getpass.getuser()}", "log_dest none"]
        self._config.write_text("\n".join([*lines, *(settings or ["allow_anonymous true"]), ""]))
        self._process = None

    def start(self):
        self._process = subprocess.Popen([needs.mosquitto(), "-c", self._config])
        eventually(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        assert self._process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Listener:
    """Subscribes to a broker, and connects again by itself. With a `name`, its session is kept."""

    def __init__(self, port, topic="#", name="", login=(None, None), ca_file=None):
        self.messages = []  # each has its time of arrival in `timestamp`
        self.client = client = Client(CallbackAPIVersion.VERSION2, name, clean_session=not name)
        subscribed = threading.Event()
        client.username_pw_set(*login)
        if ca_file:
            client.tls_set(ca_file)
        client.reconnect_delay_set(0.2, 0.2)
        client.on_connect = lambda *_: client.subscribe(topic, qos=1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda *given: self.messages.append(given[2])
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(60)

    def payloads(self, ending):
        return [each.payload for each in list(self.messages) if each.topic.endswith(ending)]

    def alarms(self):
        return [json.loads(payload) for payload in self.payloads("/alarm") if payload]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


class WebServer(ThreadingHTTPServer):
    """Answers each POST with `status`, once `may_answer` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.requests, self.accepted = 200, [], []
        self.may_answer = threading.Event()
        self.may_answer.set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.may_answer.set()
        self.shutdown()
        super().__exit__(*error)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        alarm = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers))
        self.server.may_answer.wait()
        if (status := self.server.status) == 200:
            self.server.accepted.append(alarm)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass
