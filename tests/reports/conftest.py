import pytest

import harnesstrace
from harnesstrace.testing import Chat, offer
from tests.story import LOG, Story

HOSTILE = (
    '</script></pre><img src=x onerror="window.owned=1">]]> [bold red]x[/] ``` @someone '
    "\x1b[2J\x1b]0;t\x07\x00\u202e | [a](https://x.invalid)"
)


@pytest.fixture
def journal():
    """A clean run, a failed one with a child, and a hidden failure in which every text is hostile."""
    with Story().told(task="clean", harness="tidy") as s:
        s.call()
        s.end()
        harnesstrace.outcome(True)
    with Story().told(task="failed", harness="lossy") as s:
        with harnesstrace.subagent("scout"):
            Chat("Look around.").say("Nothing here.")
        s.call(LOG, LOG[:200])
        s.end("Nothing shows whether the linker is there.")
        harnesstrace.outcome(False)
    with Story().told(task=HOSTILE, harness=HOSTILE) as s:
        s.tools = [offer(HOSTILE)]
        s.call(RuntimeError(f"quota is zero {HOSTILE}"), "The tool failed.", name=HOSTILE)
        s.end("I could not.")
        harnesstrace.outcome(True)
