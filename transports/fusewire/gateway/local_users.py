"""Decides which users of this machine may connect."""

import logging
import os
import socket
from collections.abc import Collection
from contextlib import suppress

from fusewire.local.socket_owners import ROOT_UID, owner_of_peer, user_name_of
from fusewire.log_throttle import LogThrottle

log = logging.getLogger("fusewire")


class LocalUsers:
    """Admits this process's own user, root, `users` and the members of `group`.

    Each is a name or a number. They are looked up for each connection, so the node needs no restart
    when a user is created or joins the group.
    """

    def __init__(self, users: Collection[str] = (), group: str | None = None) -> None:
        self._users, self._group = {str(os.geteuid()), str(ROOT_UID), *users}, group
        self._refusals: dict[int, LogThrottle] = {}

    def refusal(self, connection: socket.socket) -> str | None:
        """Returns None if the peer is admitted, and otherwise the reason and the remedy."""
        uid = owner_of_peer(connection)
        if uid is None:
            return "the client has gone, or is not on this machine"
        if str(uid) in self._users or (name := user_name_of(uid)) in self._users:
            return None
        if self._group in _groups_of(uid):
            return None
        remedy = f'give --allow-user {name}, or add users = ["{name}"] to the launch file'
        if self._group:
            remedy = f"run `usermod -aG {self._group} {name}` as root, or {remedy}"
        reason = f"the user {name} is not admitted; {remedy}"
        if self._refusals.setdefault(uid, LogThrottle()).should_log():
            log.warning("refused a client: %s", reason)
        return reason


def group_name_of(gid: int) -> str:
    import grp

    with suppress(KeyError):
        return grp.getgrgid(gid).gr_name
    return str(gid)


def _groups_of(uid: int) -> set[str]:
    """Returns the names and the numbers of the user's groups."""
    import pwd

    with suppress(KeyError):
        user = pwd.getpwuid(uid)
        gids = os.getgrouplist(user.pw_name, user.pw_gid)
        return {*map(str, gids), *map(group_name_of, gids)}
    return set()
