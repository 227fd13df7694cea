"""Starts the parts of a distributed system on loopback, each with a journal of its own, as on several machines."""

import contextlib
import itertools
import os
import signal
import subprocess
from pathlib import Path

import harnesstrace
from harnesstrace import semconv
from harnesstrace.probe import call
from tests.support import eventually, failures, listens, spans, tool_at, verdicts

PROGRAMS = Path(__file__).with_name("programs")
GATE_TOKEN = "ghp_" + "Zq7x" * 9
"""Looks like a token, and is none. Each process gives it another placeholder."""
ADVICE = "Timber needs form T2, a certificate of origin, and a plant health check at the port of entry."


def freight_model(request):
    if "You are the expert" in request.text:
        return ADVICE
    if "ask_expert" in request.tools:
        return "Here is what I know." if request.results else call("ask_expert", {"question": "Forms for timber?"})
    steps = [call("book_truck", {"depot": "Hull"}), call("plan_route", {"depot": "Hull"}), "The truck goes by the A1."]
    return steps[len(request.results)]


@contextlib.contextmanager
def running(*command, port=None, **options):
    """Run a program in a process group of its own, and kill that group afterwards."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            assert port is None or eventually(lambda: listens(port) or process.poll() is not None)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class System(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.variables = {"GATE_TOKEN": GATE_TOKEN, "FASTMCP_CHECK_FOR_UPDATES": "off"}
        self._numbers = itertools.count()

    def start(self, program, *arguments, port=None, **variables):
        journal = f".harnesstrace/{next(self._numbers)}-{arguments[0]}"
        env = {**os.environ, **self.variables, **variables, "HARNESSTRACE_DIR": os.path.abspath(journal)}
        command = tool_at("hops/bin/python"), "-B", PROGRAMS / f"{program}.py", *arguments
        return self.enter_context(running(*command, port=port, env=env))

    def worker(self, *arguments, **variables):
        process = self.start(*arguments, **variables)
        assert eventually(lambda: Path(f"ready-{process.pid}").exists() or process.poll() is not None, 120)
        return process

    def run(self, *arguments, status=0, **variables):
        assert self.start(*arguments, **variables).wait(200) == status


def bookings():
    return len(Path("bookings.txt").read_text().splitlines())


def kill_the_next_route():
    Path("kill-once").touch()


def healthy_run(model_calls):
    """Return the only run, having checked that it is whole, and that no part of the journals raises an alarm."""
    (run,) = harnesstrace.analyze().runs
    assert (run.model_calls, run.failures, run.differences, run.harness_score) == (model_calls, [], [], 100)
    assert verdicts(run)["observability/trace-complete"] == "pass"
    assert false_findings_in_parts() == {}
    files = {span.attributes.get(semconv.CODE_FILE, "") for span in spans("model")}
    assert not any(file.startswith(semconv.LIBRARY_PREFIX) for file in files)  # No engine passes for the program.
    return run


def false_findings_in_parts():
    """Return what fails where only some of the machines' journals are at hand."""
    journals = sorted({str(file.parent) for file in Path(".harnesstrace").glob("*/*.jsonl")})
    parts = (part for size in range(1, len(journals)) for part in itertools.combinations(journals, size))
    return {part: found for part in parts if (found := failures(harnesstrace.analyze(part)))}
