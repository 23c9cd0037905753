"""The MQTT topics of a node, and the messages by which Home Assistant discovers them."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from fusenode.events.names import safe_name

_TEMPERATURES = {"min": "lowest", "mean": "mean", "max": "highest"}

Config = tuple[str, dict[str, Any]]  # a topic, and its JSON


class MqttTopics:
    """The topics of the node called `name`."""

    def __init__(self, name: str) -> None:
        self._root = f"fusenode/{safe_name(name)}"
        self.availability = f"{self._root}/availability"
        self.any_state = f"{self._root}/rules/+/state"

    def of_rule(self, rule: str, leaf: str) -> str:
        """`leaf` is `alarm`, `state` or `snapshot`."""
        return f"{self._root}/rules/{safe_name(rule)}/{leaf}"

    def of_zone(self, zone: str) -> str:
        return f"{self._root}/zones/{safe_name(zone)}/celsius"


class Discovery:
    """Describes the node called `name` as one device, under the discovery prefix `prefix`."""

    def __init__(self, prefix: str, name: str) -> None:
        self._prefix, self._node, self._topics = prefix, safe_name(name), MqttTopics(name)
        self.birth = f"{prefix}/status"
        self.any_config = f"{prefix}/+/fusenode_{self._node}/+/config"
        self._device = {
            "identifiers": [f"fusenode_{self._node}"],
            "name": name,
            "model": "fusenode",
            "sw_version": version("fusenode"),
        }

    def of_rule(self, rule: str) -> Iterator[Config]:
        """A sensor that is on in an alarm and unavailable while blind, and one for blindness."""
        state = self._topics.of_rule(rule, "state")
        can_see = "{{ 'offline' if value == 'blind' else 'online' }}"
        yield self._entity(
            "binary_sensor",
            f"alarm_{safe_name(rule)}",
            rule,
            state_topic=state,
            value_template="{{ {'alarm': 'ON', 'clear': 'OFF'}.get(value, 'None') }}",
            json_attributes_topic=self._topics.of_rule(rule, "alarm"),
            availability=[
                {"topic": self._topics.availability},
                {"topic": state, "value_template": can_see},
            ],
            availability_mode="all",
        )
        yield self._entity(
            "binary_sensor",
            f"blind_{safe_name(rule)}",
            f"{rule} blind",
            state_topic=state,
            value_template="{{ 'ON' if value == 'blind' else 'OFF' }}",
            device_class="problem",
            entity_category="diagnostic",
        )

    def of_snapshot(self, rule: str) -> Config:
        return self._entity(
            "image",
            f"snapshot_{safe_name(rule)}",
            f"{rule} snapshot",
            image_topic=self._topics.of_rule(rule, "snapshot"),
            content_type="image/jpeg",
        )

    def of_zone(self, zone: str) -> Iterator[Config]:
        for key, word in _TEMPERATURES.items():
            yield self._entity(
                "sensor",
                f"{key}_{safe_name(zone)}",
                f"{zone} {word} temperature",
                state_topic=self._topics.of_zone(zone),
                value_template=f"{{{{ value_json['{key}'] }}}}",
                device_class="temperature",
                state_class="measurement",
                unit_of_measurement="°C",
            )

    def _entity(self, component: str, object_id: str, name: str, **keys: Any) -> Config:
        return f"{self._prefix}/{component}/fusenode_{self._node}/{object_id}/config", {
            "name": name,
            "unique_id": f"fusenode/{self._node}/{object_id}",
            "device": self._device,
            "origin": {"name": "fusenode"},
            "availability": [{"topic": self._topics.availability}],
            **keys,
        }
