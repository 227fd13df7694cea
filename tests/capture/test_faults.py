"""Nothing lost, nothing leaked, no harm."""

import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import harnesstrace
from harnesstrace import semconv
from harnesstrace.analysis.build_report import UNSEEN_CLIENT
from harnesstrace.capture import session
from harnesstrace.capture.sinks import otlp_export
from harnesstrace.probe import Gate, call, say
from harnesstrace.testing import Chat
from tests import loops
from tests.receiver import receiving
from tests.support import cli, failures, journal_text, python, spans, verdicts

LOOP = "import harnesstrace; harnesstrace.instrument()\nfrom tests import loops\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_after_a_kill_the_run_and_the_call_in_flight_are_there(number, model):
    gate = Gate()
    model.play([call("read"), say("Late.").after(gate)])
    with subprocess.Popen([sys.executable, "-c", LOOP + "with harnesstrace.run('r'): loops.chat()"]) as process:
        gate.wait()
        process.send_signal(number)
    assert process.returncode == -number
    assert [(span.attributes[semconv.KIND], semconv.UNFINISHED in span.attributes) for span in spans()] == [
        ("run", True),
        ("model", False),
        ("execution", False),
        ("model", True),
    ]
    assert not failures() and verdicts()["observability/trace-complete"] == "unknown"


CHILDREN = """
    import concurrent.futures, multiprocessing, os, subprocess, sys, harnesstrace
    harnesstrace.instrument()

    @harnesstrace.tool
    def work(number):
        return str(number) * 100_000

    def many():
        for number in range(20):
            work(number)

    if sys.argv[1] == "child":
        many()
    elif __name__ == "__main__":
        with harnesstrace.run("parent"):
            if sys.argv[1] == "subprocess":
                children = [subprocess.Popen([sys.executable, __file__, "child"]) for _ in range(3)]
                [child.wait() for child in children]
            elif sys.argv[1] == "pool":
                spawn = multiprocessing.get_context("spawn")
                with concurrent.futures.ProcessPoolExecutor(3, spawn, max_tasks_per_child=1) as pool:
                    [future.result() for future in [pool.submit(many) for _ in range(3)]]
            else:
                children = [multiprocessing.get_context(sys.argv[1]).Process(target=many) for _ in range(3)]
                [child.start() for child in children]
                [child.join() for child in children]
"""


@pytest.mark.parametrize("how", ["fork", "spawn", "subprocess", "pool"])
def test_child_processes_lose_nothing_and_never_mix_lines(how):
    with receiving() as (receiver, variables):
        assert python(CHILDREN, how, env={**os.environ, **variables}).stderr == ""
    for report in (harnesstrace.analyze(), harnesstrace.analyze(receiver.dump())):
        assert [(run.name, run.tool_calls) for run in report.runs] == [("parent", 60)]
        assert report.notices == [UNSEEN_CLIENT]
    assert len(list(Path(".harnesstrace").glob("*.jsonl"))) == 4


def test_the_journal_is_private_and_ignores_itself(recording):
    Chat().say()
    folder = Path(".harnesstrace")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.glob("*.jsonl"))] == [0o700, 0o600]
    assert (folder / ".gitignore").read_text() == "*\n"


def test_a_folder_of_the_users_is_not_hidden_from_git_and_its_files_are_never_rotated_away():
    Path("mine.jsonl").write_text("x" * 100_000)
    harnesstrace.instrument(dir=".", journal_max_mb=0.05)
    for _ in range(100):
        Chat().say()
    assert Path("mine.jsonl").exists() and not Path(".gitignore").exists()


def test_the_journal_rotates_under_its_cap_and_the_loss_is_reported():
    harnesstrace.instrument(journal_max_mb=0.2)
    for number in range(300):
        with harnesstrace.run("r"):
            Chat().call(f"result {number}")
    harnesstrace.uninstrument()
    assert len(journal_text()) < 0.22 * 2**20
    report = harnesstrace.analyze()
    assert not report.findings and any("removed by rotation" in notice for notice in report.notices)


def test_a_full_disk_never_stops_the_agent_and_the_loss_is_counted():
    done = python("""
        import resource, signal, harnesstrace
        from harnesstrace.testing import Chat
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        harnesstrace.instrument()
        with harnesstrace.run("r"):
            chat = Chat()
            resource.setrlimit(resource.RLIMIT_FSIZE, (3000, -1))
            for page in range(5):
                chat.call(f"page {page}")
            resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
            print(chat.say())
    """)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "All done.\n", 1)
    report = harnesstrace.analyze()
    assert not report.findings and any("could not write" in notice for notice in report.notices)


def test_a_folder_that_cannot_be_written_costs_one_warning():
    Path("file").touch()
    done = python(
        "import harnesstrace\nharnesstrace.instrument(dir='file/journal')\n"
        "for _ in 'ab':\n  with harnesstrace.run('r'): print('ran')"
    )
    assert (done.returncode, done.stdout, done.stderr.count("cannot write the journal")) == (0, "ran\nran\n", 1)


def test_a_journal_that_is_deleted_meanwhile_is_made_again(recording):
    Chat().say()
    subprocess.run(["rm", "-r", ".harnesstrace"], check=True)
    Chat("Another task.").say()
    assert len(harnesstrace.analyze().runs) == 1


@pytest.mark.parametrize("trouble", ["dead", "silent", "refusing"])
def test_a_bad_backend_never_stops_the_agent_or_its_exit(trouble, monkeypatch):
    assert otlp_export.EXIT_SECONDS < 3
    monkeypatch.setattr(otlp_export, "EXIT_SECONDS", 0.3)
    with receiving() as (receiver, variables), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = (
            {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"} if trouble == "dead" else {}
        )
        for name, value in {**variables, **dead, "OTEL_EXPORTER_OTLP_TIMEOUT": "2"}.items():
            monkeypatch.setenv(name, value)
        receiver.status = 403
        if trouble == "silent":
            receiver.answering.clear()
        harnesstrace.instrument()
        with harnesstrace.run("r"):
            Chat().call()
        harnesstrace.uninstrument()
    assert harnesstrace.analyze().notices == ["the recorder counted 3 spans that did not reach the OTLP backend"]


def cut_loop(model):
    model.play([call("read", {"page": 1}), call("read", {"page": 2}), "Done."])
    read = harnesstrace.tool(lambda page: f"page {page}: " + "many words " * 300 * (page - 1), name="read")
    with harnesstrace.run("r") as run:
        run.returned(loops.chat(tool=lambda page: read(page)[:200]))


@pytest.mark.parametrize("content", ["SPAN_ONLY", None])
@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_exported_spans_give_the_journals_verdicts_or_unknown(protocol, content, model, monkeypatch):
    monkeypatch.setattr(otlp_export, "EXIT_SECONDS", 60)
    with receiving(protocol) as (receiver, variables):
        for name, value in {**variables, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": content or ""}.items():
            monkeypatch.setenv(name, value)
        harnesstrace.instrument()
        cut_loop(model)
        harnesstrace.uninstrument()
    journal, exported = verdicts(), verdicts(harnesstrace.analyze(receiver.dump()).runs[0])
    assert journal["context/truncation-disclosed"] == "fail"
    assert (b"many words" in Path("received.pb").read_bytes()) == bool(content)
    assert exported == journal if content else all(exported[name] in (journal[name], "unknown") for name in journal)


def test_no_export_passes_4_mib_and_a_long_history_loses_no_attribute(monkeypatch):
    monkeypatch.setattr(otlp_export, "EXIT_SECONDS", 60)
    with receiving() as (receiver, variables):
        for name, value in {
            **variables,
            "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "100",
            "OTEL_ATTRIBUTE_COUNT_LIMIT": "5",
        }.items():
            monkeypatch.setenv(name, value)
        harnesstrace.instrument(content=True, journal=False)
        with harnesstrace.run("r"):
            chat = Chat()
            chat.messages += [{"role": "user", "content": f"message {number}"} for number in range(300)]
            for size in (1, 1, 1, 5):
                chat.call("é" * (size << 19))
            chat.say()
        harnesstrace.uninstrument()
    assert max(map(len, receiver.bodies)) < 4 << 20
    report = harnesstrace.analyze(receiver.dump())
    assert (report.summary.spans, report.findings, b"message 299" in b"".join(receiver.bodies)) == (10, [], True)
    assert any(semconv.OMITTED in span.attributes for span in spans(path="received.pb"))


def test_setting_up_again_and_again_stacks_nothing(monkeypatch):
    monkeypatch.setattr(otlp_export, "EXIT_SECONDS", 60)
    with receiving() as (receiver, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for _ in range(3):
            harnesstrace.instrument()
            harnesstrace.instrument()
            with harnesstrace.run("r"):
                pass
            harnesstrace.uninstrument()
    assert b"".join(receiver.bodies).count(b"invoke_agent r") == 3 and session.active is None


PROVIDER = """
    import json, os, sys, harnesstrace
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from tests import loops
    if sys.argv[1] == "after":
        harnesstrace.instrument()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=open("theirs.json", "w"))))
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    harnesstrace.instrument()
    assert trace.get_tracer_provider() is provider
    tracer = trace.get_tracer("app")
    with tracer.start_as_current_span("request") as request:
        with harnesstrace.run("r"):
            with tracer.start_as_current_span("database"):
                pass
            loops.anthropic()
        assert trace.get_current_span() is request
"""


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_applications_provider_is_joined_and_nothing_is_counted_twice(when, model):
    model.play([call("read"), "Done."])
    with receiving() as (receiver, variables):
        assert python(PROVIDER, when, env={**os.environ, **variables}).stderr == ""
    theirs = {span.name: span for span in spans(path="theirs.json")}
    assert (theirs["invoke_agent r"].parent_id, theirs["database"].parent_id) == (
        theirs["request"].span_id,
        theirs["invoke_agent r"].span_id,
    )
    assert {span.span_id for span in spans()} < {span.span_id for span in spans(path="theirs.json")}
    assert not any(
        "text of page" in str(span.attributes) for span in spans(path="theirs.json") if semconv.KIND in span.attributes
    )
    assert b"".join(receiver.bodies).count(b"invoke_agent r") == 1
    summary = harnesstrace.analyze([".harnesstrace", "theirs.json"]).summary
    assert (summary.runs, summary.model_calls, summary.criteria["observability/trace-complete"].passed) == (1, 2, 1)


@pytest.mark.parametrize("launcher", ["harnesstrace", "opentelemetry-instrument"])
def test_a_program_is_recorded_with_no_change(launcher, model):
    model.play([call("read"), "Done."])
    program = [sys.executable, "-c", "from tests import loops; print(loops.chat()); raise SystemExit(5)"]
    if launcher == "harnesstrace":
        done = cli("run", "--label", "task=a", "--", *program)
    else:
        quiet = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
        done = subprocess.run(
            [Path(sys.executable).with_name(launcher), *program],
            capture_output=True,
            text=True,
            env={**os.environ, **quiet},
        )
    assert (done.returncode, done.stdout, harnesstrace.analyze().summary.model_calls) == (5, "Done.\n", 2)


def test_under_a_launcher_the_programs_own_redaction_still_holds():
    source = (
        "import harnesstrace as h; h.instrument(redact=['CUST-[0-9]+'])\nwith h.run('r') as r: r.returned('CUST-77')"
    )
    assert cli("run", "--", sys.executable, "-c", source).returncode == 0
    assert "CUST-77" not in journal_text()
