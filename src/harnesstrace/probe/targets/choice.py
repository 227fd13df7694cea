"""Chooses the kind of target for what a user has named."""

import sys
from collections.abc import Callable, Collection, Sequence
from typing import Final, TypeVar

from harnesstrace.probe.sandbox.isolation import Sandbox
from harnesstrace.probe.targets.command import CommandTarget
from harnesstrace.probe.targets.outside import OutsideTarget
from harnesstrace.probe.targets.outside_spans import recording_trials
from harnesstrace.probe.targets.preset import load_preset
from harnesstrace.probe.targets.python import PythonTarget, Service
from harnesstrace.probe.targets.trial import NotRecorded, Target
from harnesstrace.settings.project import Project

T = TypeVar("T")
_SECONDS: Final = 120


def target_for(
    words: Sequence[str],
    harness: str | None,
    service: Service | None,
    sandbox: Sandbox,
    safe: Collection[str],
    timeout: float | None,
) -> Target:
    if harness:
        return CommandTarget(load_preset(harness), sandbox, next(iter(words), None), timeout)
    return PythonTarget(words or [sys.executable], sandbox, safe, timeout or _SECONDS, service)


def target_of_a_test(
    project: Project,
    command: Sequence[str],
    turn: str | None,
    decide: str | None,
    harness: str | None,
    safe: Collection[str],
    timeout: float | None,
) -> Target:
    if isinstance(command, str) or not (command or turn or harness) or (turn and harness):
        raise TypeError("give either `command`, as a list of words, or `turn`, or `harness`")
    if (turn or harness) and len(command) > 1:
        raise TypeError("with `turn` or `harness`, `command` is at most the path of the interpreter or the program")
    service = Service(turn, decide, project.settings.policy) if turn else None
    return target_for(list(map(str, command)), harness, service, Sandbox(), safe, timeout)


def play_on(target: Target, play: Callable[[Target], T]) -> T:
    """Call `play` with the target. A command that turns out not to record itself is watched from outside instead."""
    if isinstance(target, PythonTarget):
        try:
            return play(target)
        except NotRecorded:
            if target.is_service:
                raise
        target = OutsideTarget(target)
    with recording_trials():
        return play(target)
