"""Finds which user owns a TCP socket on this machine, from the kernel's /proc/net tables."""

import ipaddress
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

ROOT_UID = 0
_LISTEN = "0A"  # a state in /proc/net/tcp


def owner_of_peer(connection: socket.socket) -> int | None:
    """Returns the uid of the other end, or None if that is closed or on another machine."""
    try:
        peer, own = connection.getpeername(), connection.getsockname()
    except OSError:
        return None
    for table, (local, remote) in _table_entries(peer, own):
        for row in _rows(table, f" {local} {remote} "):
            if int(row[9]):  # A closed socket has no inode, and is listed as root's.
                return int(row[7])
    return None


def other_user_listening(host: str, port: int) -> str | None:
    """Returns the name of the user who listens there, unless it is this one or root."""
    for table, (local,) in _table_entries((host, port)):
        for row in _rows(table, f" {local} "):
            if (
                row[1] == local
                and row[3] == _LISTEN
                and os.geteuid() not in (int(row[7]), ROOT_UID)
            ):
                return user_name_of(int(row[7]))
    return None


def _table_entries(*ends: tuple[str, int]) -> Iterator[tuple[str, list[str]]]:
    """Yields each table, and the addresses in its format. IPv6 sockets can carry IPv4 too."""
    parsed = [ipaddress.ip_address(end[0]) for end in ends]
    hosts = [(getattr(host, "ipv4_mapped", None) or host).packed for host in parsed]

    def formatted(prefix: bytes) -> list[str]:
        words = (struct.iter_unpack("=I", prefix + host) for host in hosts)
        digits = ("".join(f"{word:08X}" for (word,) in host) for host in words)
        return [f"{host}:{end[1]:04X}" for host, end in zip(digits, ends, strict=True)]

    is_ipv4 = len(hosts[0]) == 4
    if is_ipv4:
        yield "tcp", formatted(b"")
    yield "tcp6", formatted(bytes(10) + b"\xff\xff" if is_ipv4 else b"")


def _rows(table: str, containing: str) -> Iterator[list[str]]:
    with suppress(FileNotFoundError), Path("/proc/thread-self/net", table).open() as lines:
        yield from (line.split() for line in lines if containing in line)


def user_name_of(uid: int) -> str:
    import pwd  # Windows has none, and a subscriber may run there

    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)
