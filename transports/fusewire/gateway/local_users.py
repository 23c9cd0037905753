"""Who may connect from this machine. The kernel says which user owns each TCP connection."""

import ipaddress
import logging
import os
import socket
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from fusewire.tally import Tally

log = logging.getLogger("fusewire")

_ROOT = 0
_LISTEN = "0A"  # a state in /proc/net/tcp


class LocalUsers:
    """Admits this process's own user, root, `users` and the members of `group`.

    Each is a name or a number. They are looked up for each connection, so a user who is made or
    joins the group later needs no restart.
    """

    def __init__(self, users: Collection[str] = (), group: str | None = None) -> None:
        self._users, self._group = {str(os.geteuid()), str(_ROOT), *users}, group
        self._refusals: dict[int, Tally] = {}

    def refusal(self, connection: socket.socket) -> str | None:
        """Why an accepted connection from this machine is refused, with the remedy; or None."""
        uid = owner_of_peer(connection)
        if uid is None:
            return "the client has gone, or is not on this machine"
        if str(uid) in self._users or (name := _name_of(uid)) in self._users:
            return None
        if self._group in _groups_of(uid):
            return None
        remedy = f'give --allow-user {name}, or add users = ["{name}"] to the launch file'
        if self._group:
            remedy = f"run `usermod -aG {self._group} {name}` as root, or {remedy}"
        reason = f"the user {name} is not admitted; {remedy}"
        if self._refusals.setdefault(uid, Tally()).is_news():
            log.warning("refused a client: %s", reason)
        return reason


def owner_of_peer(connection: socket.socket) -> int | None:
    """The user whose socket is the other end of `connection`, if that is open on this machine."""
    try:
        peer, own = connection.getpeername(), connection.getsockname()
    except OSError:
        return None
    for table, (local, remote) in _spellings(peer, own):
        for row in _rows(table, f" {local} {remote} "):
            if int(row[9]):  # A closed socket has no inode, and is listed as root's.
                return int(row[7])
    return None


def other_user_listening(host: str, port: int) -> str | None:
    """The name of the user who listens at that address, if it is somebody else."""
    for table, (local,) in _spellings((host, port)):
        for row in _rows(table, f" {local} "):
            if row[1] == local and row[3] == _LISTEN and os.geteuid() not in (int(row[7]), _ROOT):
                return _name_of(int(row[7]))
    return None


def _spellings(*ends: tuple[str, int]) -> Iterator[tuple[str, list[str]]]:
    """The addresses as each of the kernel's tables has them. An IPv6 socket can talk IPv4 too."""
    parsed = [ipaddress.ip_address(end[0]) for end in ends]
    hosts = [(getattr(host, "ipv4_mapped", None) or host).packed for host in parsed]

    def spelt(prefix: bytes) -> list[str]:
        words = (struct.iter_unpack("=I", prefix + host) for host in hosts)
        digits = ("".join(f"{word:08X}" for (word,) in host) for host in words)
        return [f"{host}:{end[1]:04X}" for host, end in zip(digits, ends, strict=True)]

    is_ipv4 = len(hosts[0]) == 4
    if is_ipv4:
        yield "tcp", spelt(b"")
    yield "tcp6", spelt(bytes(10) + b"\xff\xff" if is_ipv4 else b"")


def _rows(table: str, containing: str) -> Iterator[list[str]]:
    with suppress(FileNotFoundError), Path("/proc/thread-self/net", table).open() as lines:
        yield from (line.split() for line in lines if containing in line)


def _name_of(uid: int) -> str:
    import pwd  # Windows has none, and a subscriber may run there

    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)


def group_name_of(gid: int) -> str:
    import grp

    with suppress(KeyError):
        return grp.getgrgid(gid).gr_name
    return str(gid)


def _groups_of(uid: int) -> set[str]:
    """Their names and their numbers."""
    import pwd

    with suppress(KeyError):
        user = pwd.getpwuid(uid)
        gids = os.getgrouplist(user.pw_name, user.pw_gid)
        return {*map(str, gids), *map(group_name_of, gids)}
    return set()
