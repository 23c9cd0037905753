"""Decides which host runs each part, and how the hosts reach each other."""

import dataclasses
import socket
from collections.abc import Iterator
from pathlib import Path

from fusenode.core.description import USUAL_FUSION_TOPICS
from fusenode.core.errors import InputError, suggestion
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.planning.launch import RULES_TABLES, SHORT_SENSOR_TABLES, Launch, Rig
from fusenode.runtime.planning.routing import FUSED_KINDS, streams_of
from fusewire import Network, keys
from fusewire.endpoint import Endpoint

_TABLES = (*SHORT_SENSOR_TABLES, "objects", "clips", "record", "viewer")
_NAMED_TABLES = ("sensors", "recognizers", "sources", "workers")
_NO_RULES = {table: Rig.model_fields[table].default for table in RULES_TABLES}
_ON_SEVERAL_HOSTS = ("record", "viewer")


class HostPlacement:
    """The share of a launch that runs on `host`, which is found by its key if it is None.

    With no [hosts], everything runs here. Raises InputError if a part has no host or several, or if
    this machine is not among the hosts.
    """

    def __init__(self, launch: Launch, host: str | None = None) -> None:
        self._launch = launch
        self._check_runs()
        self.host = self._find_own_host(host)

    def runs(self, rig: str, part: str) -> bool:
        """Whether this host runs a part of a rig. The part is named as in a host's `runs`."""
        return self.host is None or self.host in self._hosts_of(rig, part)

    def local_launch(self) -> Launch:
        """Returns the launch without the tables and models that belong to other hosts."""
        launch = self._launch
        rigs = {
            name: rig.model_copy(update=self._local(name, rig)) for name, rig in launch.rigs.items()
        }
        return launch.model_copy(update=self._local("", launch) | {"rigs": rigs})

    def network(self) -> Network | None:
        """Returns where and for whom this host listens, or None if it serves only itself."""
        launch, address = self._launch, self._launch.listen
        if self.host and not address:
            own = Endpoint.parse(launch.hosts[self.host].address)
            everywhere = "[::]" if own.host.startswith("[") else "0.0.0.0"
            address = dataclasses.replace(own, host=everywhere).address
        peers = [host.key for name, host in launch.hosts.items() if host.key and name != self.host]
        return Network(address, peers, launch.insecure) if address else None

    def links(self) -> Iterator[PartSpec]:
        """Yields a link to each of the other hosts."""
        for name, host in self._launch.hosts.items():
            if name != self.host:
                key = "" if self._launch.insecure else host.key or ""
                peer = dataclasses.replace(Endpoint.parse(host.address), key=key)
                compression = host.compression_to.get(self.host or "", host.compression)
                options = {
                    "host": name,
                    "peer": str(peer),
                    "compression": compression or "jpeg",
                    "lossless": [] if compression else self._recorded_topics(),
                }
                yield PartSpec(f"link-{name}", "relay", "fusenode.hosts.link:Link", options)

    def _recorded_topics(self) -> list[str]:
        """The topics that this host stores without loss, if they turn out to be pictures."""
        return [
            f"{name}/{topic}".lstrip("/")
            for name, rig in self._launch.all_rigs.items()
            if rig.record and rig.record.compression != "jpeg" and self.runs(name, "record")
            for topic in dict.fromkeys(
                [*USUAL_FUSION_TOPICS, *_picture_topics(rig), *rig.record.topics]
            )
        ]

    def _local(self, name: str, rig: Rig) -> dict[str, object]:
        return {
            **{table: None for table in _TABLES if not self.runs(name, table)},
            **({} if self.runs(name, "rules") else _NO_RULES),
            "fusion": rig.fusion if self.runs(name, "fusion") else None,
            "models": [model for model in rig.models if self.runs(name, Path(model).name)],
            **{
                group: {n: table for n, table in getattr(rig, group).items() if self.runs(name, n)}
                for group in _NAMED_TABLES
            },
        }

    def _hosts_of(self, rig: str, part: str) -> list[str]:
        """The most specific entry in `runs` wins. The host without `runs` gets what none names."""
        hosts, prefix = self._launch.hosts, rig and f"{rig}."
        tables = self._launch.all_rigs[rig]
        models = ["objects", *(Path(model).name for model in tables.models), *tables.recognizers]
        # Rules learn that a sensor is down from the health of their host, which fusion adds to.
        group = "models" if part in models else "fusion" if part == "rules" else part
        for mention in (prefix + part, prefix + group, rig):
            if found := [name for name, host in hosts.items() if mention in (host.runs or ())]:
                return found
        return [name for name, host in hosts.items() if host.runs is None]

    def _check_runs(self) -> None:
        hosts, mentions = self._launch.hosts, set(self._launch.rigs)
        parts = [
            (name, part)
            for name, rig in self._launch.all_rigs.items()
            for part in _placeable_names(rig)
        ]
        mentions |= {f"{rig}.{u}".lstrip(".") for rig, part in parts for u in (part, "models")}
        for name, host in hosts.items():
            if unknown := [mention for mention in host.runs or () if mention not in mentions]:
                hint = suggestion(unknown[0], sorted(mentions))
                raise InputError(f"hosts.{name}.runs: this file has no {unknown[0]!r}; {hint}")
        for rig, part in parts if hosts else ():
            found, name = self._hosts_of(rig, part), f"{rig}.{part}".lstrip(".")
            if not found:
                raise InputError(f"hosts: none runs {name}; add it to one's `runs`")
            if len(found) > 1 and part not in _ON_SEVERAL_HOSTS:
                raise InputError(
                    f"hosts: {' and '.join(found)} would each run {name}; name it in one's `runs`"
                )

    def _find_own_host(self, given: str | None) -> str | None:
        hosts = self._launch.hosts
        if given and given not in hosts:
            hint = suggestion(given, hosts) if hosts else "leave --host out"
            raise InputError(f"the launch file has no [hosts.{given}]; {hint}")
        if not hosts:
            return None
        if self._launch.insecure:
            if (name := given or socket.gethostname().partition(".")[0]) not in hosts:
                raise InputError(f"say which host this is: --host {' or '.join(hosts)}")
            return name
        own = keys.own_pair()[0].hex()
        for name in [given] if given else hosts:
            if hosts[name].key == own:
                return name
        raise InputError(
            f"hosts.{given or 'NAME'}.key: this machine's key is missing there; write {own}"
        )


def _placeable_names(rig: Rig) -> Iterator[str]:
    yield from (table for table in _TABLES if getattr(rig, table))
    if rig.fusion or any(sensor.kind in FUSED_KINDS for sensor in rig.all_sensors.values()):
        yield "fusion"
    if rig.has_rules_part:
        yield "rules"
    yield from (Path(model).name for model in rig.models)
    yield from (name for group in _NAMED_TABLES for name in getattr(rig, group))


def _picture_topics(rig: Rig) -> list[str]:
    return [stream.topic for stream in streams_of(rig) if stream.kind != "microphone"]
