"""Publishes alarms, snapshots, and the state of rules and zones to an MQTT 5 broker."""

import json
import math
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion

from fusenode.events.delivery.home_assistant import Config, Discovery, MqttTopics
from fusenode.events.delivery.receiver import TIMEOUT_S, Receiver, tls_context
from fusenode.events.names import safe_name
from fusenode.events.rules.alarm import Alarm

_KEEP_ALIVE_S = 10
_TEMPERATURE_PERIOD_S = 10.0  # Home Assistant stores every change.
_HEADER_BYTES = 512
_NO_TEMPERATURES = json.dumps({"min": None, "mean": None, "max": None})


class MqttBroker(Receiver):
    """`rules` and `zones` are the launch file's names. The rest are the keys of [mqtt].

    Every message is retained, and has the quality of service 1.
    """

    name = "mqtt"
    settle_s = 30.0  # A broker acknowledges a message before it has stored or forwarded it.

    def __init__(
        self,
        rules: Sequence[str],
        zones: Sequence[str],
        *,
        host: str,
        port: int,
        name: str,
        tls: bool,
        snapshot: bool,
        discovery: str | None = None,
        username: str | None = None,
        password: str | None = None,
        ca_file: str | None = None,
        cert_file: str | None = None,
        key_file: str | None = None,
    ) -> None:
        self._address, self._login = (host, port), (username, password)
        self._tls = tls_context(ca_file, cert_file, key_file) if tls else None
        self._client_id, self._topics = f"fusenode-{safe_name(name)}", MqttTopics(name)
        self._discovery = found = Discovery(discovery, name) if discovery else None
        self._rule_configs: list[Config] = []
        self._zone_configs: dict[str, list[Config]] = {zone: [] for zone in zones}
        if found:
            self._rule_configs += (config for rule in rules for config in found.of_rule(rule))
            self._rule_configs += map(found.of_snapshot, rules if snapshot else ())
            self._zone_configs = {zone: list(found.of_zone(zone)) for zone in zones}
        configs = sum(self._zone_configs.values(), self._rule_configs)
        self._own_topics = {topic for topic, _ in configs}
        self._own_topics |= {self._topics.of_rule(rule, "state") for rule in rules}
        self._session: _Session | None = None
        self._retained: dict[str, str] = {}
        self._open_ids: dict[str, set[str]] = {}  # by rule
        self._temperatures_due_s = 0.0
        self._listener_started = threading.Event()

    def connect(self, status: Mapping[str, Any]) -> None:
        if self._session:
            self._session.close()
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            protocol=MQTTv5,
            reconnect_on_failure=False,
        )
        client.username_pw_set(*self._login)
        client.will_set(self._topics.availability, "offline", qos=1, retain=True)
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_message = lambda client, _, message: self._take(client, message)
        self._session = _Session(client)
        self._session.open(*self._address)
        followed = [self._discovery.birth, self._discovery.any_config] if self._discovery else []
        client.subscribe([(topic, 0) for topic in (*followed, self._topics.any_state)])
        self._retained, self._temperatures_due_s = {}, 0.0
        for topic, config in self._rule_configs:
            self._retain(topic, json.dumps(config))
        self.show(status)  # before `online`, since the broker may hold an outdated "clear"
        self._open_session.confirm(self._retain(self._topics.availability, "online"))

    def wants_repeat(self) -> bool:
        self._open_session.check()
        if has_started := self._listener_started.is_set():
            self._listener_started.clear()
        return has_started

    def send(self, alarm: Alarm, snapshot: bytes | None) -> None:
        session, rule = self._open_session, alarm["rule"]
        if snapshot and len(snapshot) + _HEADER_BYTES < session.max_packet_bytes:
            session.publish(self._topics.of_rule(rule, "snapshot"), snapshot)
        sent = session.publish(self._topics.of_rule(rule, "alarm"), json.dumps(alarm))
        state_topic = self._topics.of_rule(rule, "state")
        open_ids = self._open_ids.setdefault(rule, set())
        (open_ids.discard if alarm["final"] else open_ids.add)(alarm["id"])
        # The state follows each message, so that an alarm from an outage still switches it.
        if state_topic in self._own_topics and not (alarm["final"] and open_ids):
            state = "blind" if alarm["ended"] == "stopped" else alarm["ended"] or "alarm"
            self._retain(state_topic, state)
        session.confirm(sent)

    def show(self, status: Mapping[str, Any]) -> None:
        for name, rule in status["rules"].items():
            self._open_ids[name] = set(rule["alarms"])
            state = "clear" if rule["state"] == "pending" else rule["state"]
            self._retain(self._topics.of_rule(name, "state"), state)
        is_due = time.monotonic() >= self._temperatures_due_s
        if is_due:
            self._temperatures_due_s = time.monotonic() + _TEMPERATURE_PERIOD_S
        for name, configs in self._zone_configs.items():
            celsius, topic = status["zones"][name]["celsius"], self._topics.of_zone(name)
            is_first = bool(celsius) and self._retained.get(topic) in (None, _NO_TEMPERATURES)
            if is_first or is_due:
                self._retain(topic, json.dumps(celsius) if celsius else _NO_TEMPERATURES)
            for config_topic, config in configs if is_first else ():
                self._retain(config_topic, json.dumps(config))

    def close(self) -> None:
        self._open_session.confirm(self._retain(self._topics.availability, "offline"))
        self._open_session.close()

    @property
    def _open_session(self) -> "_Session":
        assert self._session, "`connect` comes first"
        return self._session

    def _retain(self, topic: str, text: str) -> int | None:
        if self._retained.get(topic) == text:
            return None
        self._retained[topic] = text
        return self._open_session.publish(topic, text)

    def _take(self, client: Client, message: MQTTMessage) -> None:
        """Runs on the client's thread."""
        topic = message.topic
        if self._discovery and topic == self._discovery.birth:
            if message.payload == b"online" and not message.retain:
                self._listener_started.set()
        elif message.retain and topic not in self._own_topics:
            # A rule that has left the launch file would otherwise seem to be clear for ever.
            client.publish(topic, retain=True)
            if topic_matches_sub(self._topics.any_state, topic):
                for leaf in ("alarm", "snapshot"):
                    client.publish(topic.removesuffix("state") + leaf, retain=True)


class _Session:
    """One connection. Its waits raise ConnectionError if the broker refuses, fails or is silent."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.max_packet_bytes = math.inf
        self._changed = threading.Condition()
        self._is_accepted = False
        self._failure: str | None = None
        self._answers: dict[int, Any] = {}  # reason codes, by message id
        client.on_connect = lambda *given: self._note_connection(*given[3:])
        client.on_disconnect = lambda *_: self._note_failure("the connection to the broker ended")
        client.on_publish = lambda *given: self._note_answer(*given[2:4])

    def open(self, host: str, port: int) -> None:
        self.client.connect(host, port, _KEEP_ALIVE_S)
        # Otherwise, a message waits up to 40 ms for the acknowledgement of the one before.
        connected: Any = self.client.socket()
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.loop_start()
        self._wait(lambda: self._is_accepted)

    def check(self) -> None:
        self._wait(lambda: True)

    def publish(self, topic: str, payload: str | bytes) -> int:
        with self._changed:  # Message ids are used again after 65,535 messages.
            self._answers = {key: self._answers[key] for key in list(self._answers)[-100:]}
        return self.client.publish(topic, payload, qos=1, retain=True).mid

    def confirm(self, message_id: int | None) -> None:
        """Waits until the broker has accepted a message."""
        if message_id is not None:
            self._wait(lambda: message_id in self._answers)
            if (answer := self._answers[message_id]).is_failure:
                raise ConnectionError(f"the broker refuses a message ({answer}); check its ACL")

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()

    def _wait(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            is_met = self._changed.wait_for(lambda: self._failure or condition(), TIMEOUT_S)
        if self._failure or not is_met:
            raise ConnectionError(self._failure or "the broker does not answer")

    def _note_connection(self, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._note_failure(f"the broker refuses the login ({reason}); check the password")
        with self._changed:
            self.max_packet_bytes = getattr(properties, "MaximumPacketSize", math.inf)
            self._is_accepted = True
            self._changed.notify()

    def _note_failure(self, reason: str) -> None:
        with self._changed:
            self._failure = self._failure or reason
            self._changed.notify()

    def _note_answer(self, message_id: int, reason: Any) -> None:
        with self._changed:
            self._answers[message_id] = reason
            self._changed.notify()
