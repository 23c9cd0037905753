"""Which host runs what, and how the hosts reach each other."""

import dataclasses
import socket
from collections.abc import Iterator
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.planning.launch import Launch, Rig
from fusenode.runtime.planning.values import suggestion
from fusewire import Network, keys, topics
from fusewire.endpoint import Endpoint

_TABLES = ("camera", "ir", "mic", "objects", "record", "viewer")
_ANYWHERE = ("record", "viewer")  # several hosts may each run one


class Placement:
    """A unit is what a host's `runs` can name. With no [hosts], everything runs here."""

    def __init__(self, launch: Launch, host: str | None = None) -> None:
        self._launch = launch
        self._check_units()
        self.host = self._find_self(host)

    def runs(self, rig: str, unit: str) -> bool:
        return self.host is None or self.host in self._hosts_of(rig, unit)

    def local_launch(self) -> Launch:
        """Without the tables and models that belong to other hosts."""
        launch = self._launch
        rigs = {
            name: rig.model_copy(update=self._local(name, rig)) for name, rig in launch.rigs.items()
        }
        return launch.model_copy(update=self._local("", launch) | {"rigs": rigs})

    def network(self) -> Network | None:
        launch, address = self._launch, self._launch.listen
        if self.host and not address:
            own = Endpoint.parse(launch.hosts[self.host].address)
            everywhere = "[::]" if own.host.startswith("[") else "0.0.0.0"
            address = dataclasses.replace(own, host=everywhere).address
        peers = [host.key for name, host in launch.hosts.items() if host.key and name != self.host]
        return Network(address, peers, launch.insecure) if address else None

    def links(self) -> Iterator[PartSpec]:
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
            for topic in (topics.CAMERA, topics.IR, *(rig.record.topics or ()))
        ]

    def _local(self, name: str, rig: Rig) -> dict[str, object]:
        return {
            **{table: None for table in _TABLES if not self.runs(name, table)},
            "fusion": rig.fusion if self.runs(name, "fusion") else None,
            "models": [model for model in rig.models if self.runs(name, Path(model).name)],
            "sources": {n: part for n, part in rig.sources.items() if self.runs(name, n)},
            "workers": {n: part for n, part in rig.workers.items() if self.runs(name, n)},
        }

    def _hosts_of(self, rig: str, unit: str) -> list[str]:
        """The most specific mention wins. What none mentions goes to the host without `runs`."""
        hosts, prefix = self._launch.hosts, rig and f"{rig}."
        models = ["objects", *(Path(model).name for model in self._launch.all_rigs[rig].models)]
        for mention in (prefix + unit, unit in models and f"{prefix}models", rig):
            if found := [name for name, host in hosts.items() if mention in (host.runs or ())]:
                return found
        return [name for name, host in hosts.items() if host.runs is None]

    def _check_units(self) -> None:
        hosts, mentions = self._launch.hosts, set(self._launch.rigs)
        units = [
            (name, unit) for name, rig in self._launch.all_rigs.items() for unit in _units(rig)
        ]
        mentions |= {f"{rig}.{u}".lstrip(".") for rig, unit in units for u in (unit, "models")}
        for name, host in hosts.items():
            if unknown := [mention for mention in host.runs or () if mention not in mentions]:
                hint = suggestion(unknown[0], sorted(mentions))
                raise InputError(f"hosts.{name}.runs: this file has no {unknown[0]!r}; {hint}")
        for rig, unit in units if hosts else ():
            found, name = self._hosts_of(rig, unit), f"{rig}.{unit}".lstrip(".")
            if not found:
                raise InputError(f"hosts: none runs {name}; add it to one's `runs`")
            if len(found) > 1 and unit not in _ANYWHERE:
                raise InputError(
                    f"hosts: {' and '.join(found)} would each run {name}; name it in one's `runs`"
                )

    def _find_self(self, given: str | None) -> str | None:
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


def _units(rig: Rig) -> Iterator[str]:
    yield from (table for table in _TABLES if getattr(rig, table))
    if rig.fusion or rig.camera or rig.ir:
        yield "fusion"
    yield from (*(Path(model).name for model in rig.models), *rig.sources, *rig.workers)
