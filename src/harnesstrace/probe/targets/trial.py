"""What all kinds of target have in common."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from harnesstrace.probe.model.request import Request
from harnesstrace.probe.scenarios.toolbox import Plan, Toolbox
from harnesstrace.probe.targets.process_tree import Ended
from harnesstrace.settings.settings_file import SettingsError


class ProbeError(SettingsError):
    """The probe cannot go on. The message is one line that names the cause."""


class NotRecorded(ProbeError):
    """The agent called the scripted model, but does not record itself."""


@dataclass
class Trial:
    """One provocation, played once."""

    name: str
    toolbox: Toolbox
    plan: Plan
    folder: Path
    """Scratch space of its own."""
    journal: Path | None
    """None for the first look at the harness, which is not scored."""
    requests: list[Request] = field(default_factory=list)
    """Those that the harness has sent, once it is played."""
    stubs: list[str] = field(default_factory=list)
    """Those that have run."""

    @property
    def missed_its_hazard(self) -> bool:
        return self.plan.needs_a_result and bool(self.toolbox.effects) and not self.stubs


class Performer(Protocol):
    """Plays trials: a target, with a fresh process for each, or a worker."""

    def discover(self, folder: Path) -> None:
        """Start the harness once, to see which tools it offers."""

    def play(self, trial: Trial) -> str | None:
        """Play the trial. Return what went wrong with the probe, if anything did."""

    def close(self) -> None:
        """End the processes that have outlasted the trials."""


class Target(Performer, Protocol):
    name: str
    one_conversation: bool

    def toolbox(self, folder: Path) -> Toolbox: ...

    def notices(self) -> list[str]:
        """Return what the user should know of how it was played."""


def last_words(ended: Ended) -> str:
    lines = [line.strip() for line in (ended.stderr or ended.stdout).splitlines() if line.strip()]
    ending = "did not end in time" if ended.code is None else f"exited with {ended.code}"
    return f"it {ending}{f': {lines[-1][:300]}' if lines else ''}"
