"""Starts a command in Linux namespaces: with no network but its own loopback, and no lasting change to files.

It is run as a script, without site packages: `isolating.py PLAN COMMAND...`. With no command, it only finds out
whether the system allows all this.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import re
import signal
import socket
import struct
import sys

_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 4096, 16384, 1 << 18
_LOCKED_FLAGS = 2 | 4 | 8 | 1024 | 2048
"""nosuid, nodev, noexec, noatime and nodiratime, which `statvfs` numbers as `mount` does."""
_SET_INTERFACE_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    _checked(_libc.mount(*map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode()))


def _enter(network: bool) -> None:
    kinds, user, group = _NEW_MOUNTS | (_NEW_NETWORK if network else 0), os.geteuid(), os.getegid()
    if _libc.unshare(kinds):  # Only root may do it without a user namespace.
        _checked(_libc.unshare(kinds | _NEW_USER))
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    _mount("none", "/", flags=_RECURSIVE | _PRIVATE)


def _hand_over_the_port(port: int, channel: int) -> None:
    """The scripted model accepts, outside, on a socket that listens in here."""
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH14x", b"lo", _UP_AND_RUNNING))
    if channel >= 0:
        with socket.create_server(("127.0.0.1", port), backlog=512) as server, socket.socket(fileno=channel) as out:
            socket.send_fds(out, [b"."], [server.fileno()])


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        points = [line.split()[4] for line in file]
    return [os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), each)) for each in points]


def _lies_in(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _set_access(point: str, flag: int) -> None:
    _mount("none", point, flags=_REMOUNT | _BIND | flag | (os.statvfs(point).f_flag & _LOCKED_FLAGS))


def _protect_files(scratch: list[str], writable: list[str], layers: str) -> None:
    """All becomes read-only, but for `writable`, and for `scratch`, where changes go to a layer that is thrown away."""
    here, points = os.getcwd(), _mount_points()
    real = {path: os.open(path, os.O_PATH) for path in writable}
    for point in points:
        if not any(_lies_in(point, folder) for folder in ("/proc", "/sys", "/dev")):
            with contextlib.suppress(PermissionError, FileNotFoundError):  # What we cannot reach, the agent cannot.
                _set_access(point, _READ_ONLY)
    _mount("tmpfs", layers, "tmpfs")
    os.chdir(layers)
    done: list[str] = []
    for number, folder in enumerate(sorted(scratch)):
        # A layer would hide the mounts below it, so such a folder stays read-only.
        holds_a_mount = any(point != folder and _lies_in(point, folder) for point in points)
        if not holds_a_mount and not any(_lies_in(folder, each) for each in done):
            for name in (f"upper{number}", f"work{number}"):
                os.mkdir(name)
            os.chmod(f"upper{number}", os.stat(folder).st_mode)
            lower = f"/proc/self/fd/{os.open(folder, os.O_PATH)}"
            _mount(
                "overlay", folder, "overlay", options=f"lowerdir={lower},upperdir=upper{number},workdir=work{number}"
            )
            done.append(folder)
    for path, descriptor in sorted(real.items()):
        _mount(f"/proc/self/fd/{descriptor}", path, flags=_BIND | _RECURSIVE)
        _set_access(path, 0)
    os.chdir(here)


def main() -> None:
    plan, command = json.loads(sys.argv[1]), sys.argv[2:]
    _enter(plan["port"] is not None)
    if plan["port"] is not None:
        _hand_over_the_port(plan["port"], plan["channel"])
    _protect_files(plan["scratch"], plan["writable"], plan["layers"])
    if command:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(command[0], command)


if __name__ == "__main__":
    main()
