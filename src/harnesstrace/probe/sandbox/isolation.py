"""What a probed harness may reach and change, and the system's isolation that holds it to that."""

import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harnesstrace.probe.model.scripted_model import ScriptedModel
from harnesstrace.settings.settings_file import project_folder


class SandboxedCommand(NamedTuple):
    """How to start a command."""

    words: Sequence[str]
    descriptors: tuple[int, ...] = ()


class Sandbox(NamedTuple):
    hosts: tuple[str, ...] = ()
    """Each a host, or a host and a port, that may be reached besides the scripted model."""
    paths: tuple[str, ...] = ()
    """Real paths where changes may last."""
    port: int = 0
    """The scripted model's, for a harness whose address is fixed. With 0, any free one."""

    @property
    def holds_the_network(self) -> bool:
        """Say whether the network is closed. A namespace has no way out, so it cannot let one host through."""
        return system_isolates() and not self.hosts

    @property
    def is_closed(self) -> bool:
        """Say whether nothing leaves and nothing lasts. Only then is a wrong guess at a tool's function harmless."""
        return self.holds_the_network and not self.paths

    def why_open(self) -> str:
        if not system_isolates():
            return "this system gives no namespaces"
        return "--allow-host was given" if self.hosts else "--allow-write was given"

    def limits(self) -> list[str]:
        """Describe what the sandbox cannot stop here, for the report."""
        unheld = [
            *([] if self.holds_the_network else ["connections"]),
            *([] if system_isolates() else ["changes to files"]),
        ]
        if not unheld:
            return []
        return [f"{self.why_open()}, so {' and '.join(unheld)} by native code and other programs were not stopped"]

    @contextlib.contextmanager
    def around(self, words: Sequence[str], model: ScriptedModel, own: Sequence[Path]) -> Iterator[SandboxedCommand]:
        """Yield the command that runs `words` in the sandbox. `own` are the probe's folders, the trial's first."""
        if not system_isolates():
            yield SandboxedCommand(words)
            return
        ours, theirs = socket.socketpair()
        receiver = threading.Thread(target=_serve_inside, args=(ours, model))
        receiver.start()
        try:
            port, channel = (model.port, theirs.fileno()) if self.holds_the_network else (None, -1)
            sockets = filter(os.path.exists, filter(os.path.isabs, self.hosts))
            launcher = _launcher(own[0], [*self.paths, *map(os.path.realpath, sockets), *map(str, own)], port, channel)
            yield SandboxedCommand([*launcher, *words], (channel,) if port else ())
        finally:
            theirs.shutdown(socket.SHUT_RDWR)
            theirs.close()
            receiver.join()


def _serve_inside(channel: socket.socket, model: ScriptedModel) -> None:
    with channel:
        for descriptor in socket.recv_fds(channel, 1, 1)[1]:
            model.accept_on(socket.socket(fileno=descriptor))


def _launcher(folder: Path, writable: list[str], port: int | None, channel: int) -> list[str]:
    (layers := folder / "layers").mkdir(exist_ok=True)
    usual = (Path.cwd(), project_folder(), os.path.expanduser("~"), tempfile.gettempdir(), "/tmp", "/var/tmp")
    needed = sorted({os.path.realpath(each) for each in usual if os.path.isdir(each)})
    plan = {"port": port, "channel": channel, "needed": needed, "writable": writable, "layers": str(layers)}
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("namespaces.py")), json.dumps(plan)]


@functools.cache
def system_isolates() -> bool:
    if sys.platform != "linux":
        return False
    with tempfile.TemporaryDirectory(prefix="probe-") as folder:
        trial = _launcher(Path(folder), [os.path.realpath(folder)], 0, -1)
        return subprocess.run(trial, capture_output=True, check=False).returncode == 0
