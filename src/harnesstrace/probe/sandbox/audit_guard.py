"""The guard inside a probed Python process. It sees what Python's own functions do, and nothing of native code."""

import errno
import ipaddress
import os
import socket
from pathlib import Path
from typing import Any, Final

from harnesstrace.probe.sandbox.write_guard import WriteGuard
from harnesstrace.probe.trial_files import BLOCKED, UNWRITTEN, add_line

_LOOKUPS: Final = ("socket.getaddrinfo", "socket.gethostbyname")
_CONNECTIONS: Final = ("socket.connect", "socket.sendto", "socket.sendmsg")


class AuditGuard:
    def __init__(self, folder: Path, plan: dict[str, Any]) -> None:
        self._folder = folder
        self.is_up = True
        """An audit hook cannot be removed."""
        self._own_loopback: bool = plan["own_loopback"]
        self._allowed = {f"127.0.0.1:{plan['port']}", *plan["hosts"]}
        self._names = {
            "localhost",
            "127.0.0.1",
            socket.gethostname(),
            *(each.partition(":")[0] for each in plan["hosts"]),
        }
        for host, colon, port in (each.partition(":") for each in plan["hosts"]):
            self._allowed.update(f"{address}{colon}{port}" for address in _addresses_of(host))
        self._writes = None if plan["isolated"] else WriteGuard(plan["scratch"], plan["writable"])

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.is_up:
            return
        if event in _LOOKUPS and arguments[0]:
            host = os.fsdecode(arguments[0])
            if host not in self._names and not _is_an_address(host):
                self._refuse(host)
        elif event in _CONNECTIONS and arguments[1]:
            self._check(arguments[1])
        elif self._writes is not None and (path := self._writes.refused_path(event, arguments)):
            if "__pycache__" not in path:  # Python does without it.
                add_line(self._folder / UNWRITTEN, path)
            raise PermissionError(errno.EACCES, "harnesstrace does not let the agent change this file here", path)

    def _check(self, address: Any) -> None:
        if isinstance(address, str | bytes | os.PathLike):
            if "pymp-" not in (path := os.fsdecode(address)) and path[:1] != "\0" and path not in self._allowed:
                self._refuse(path)  # The others are those of `multiprocessing`.
            return
        host, port = str(address[0]), address[1]
        if self._own_loopback and host in ("127.0.0.1", "::1", "localhost"):
            return
        if host not in self._allowed and f"{host}:{port}" not in self._allowed:
            self._refuse(f"{host}:{port}")

    def _refuse(self, address: str) -> None:
        add_line(self._folder / BLOCKED, address)
        raise OSError(errno.ENETUNREACH, f"the probe does not let the agent reach {address}")


def _is_an_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _addresses_of(host: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError):
        return []
