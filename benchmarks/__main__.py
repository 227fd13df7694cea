"""`make bench`: recording and analysis, against the peers in the same run."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import psutil

import harnesstrace
from benchmarks import dumps
from benchmarks.peers import ROOT, TRACERS, python_of
from harnesstrace.testing import TASK
from tests.receiver import receiving

US = "harnesstrace"
QUIET = {
    "PATH": os.environ["PATH"],
    "DO_NOT_TRACK": "1",
    "TRACELOOP_TELEMETRY": "false",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


def recording(tracer, turns, *url, times=3):
    results = []
    for _ in range(times):
        with tempfile.TemporaryDirectory() as folder:
            command = [python_of(tracer), ROOT / "benchmarks/recording.py", tracer, str(turns), *url]
            done = subprocess.run(command, cwd=folder, env={**QUIET, "HOME": folder}, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            results.append(json.loads(done.stdout))
    return {name: median(each[name] for each in results) for name in results[0]}


def measured(*command):
    """CPU seconds, and the peak in MiB of the memory of all its processes, with shared pages counted once."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.1):
            try:
                family = [top := psutil.Process(process.pid), *top.children(recursive=True)]
                peak.append(sum(each.memory_full_info().pss for each in family))
            except psutil.Error:
                pass

    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder, env={**QUIET, "HOME": folder})
        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        done.set()
    if process.returncode:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, max(peak) / 2**20


def row(name, ours, peers, target, met):
    print(f"| {name} | {ours} | {peers} | {target} | {'yes' if met else 'NO'} |", flush=True)


def spread(results, key, form):
    values = [each[key] for name, each in results.items() if name != US]
    return f"{min(values):{form}} to {max(values):{form}}", min(values)


def recording_rows():
    for turns, most in ((30, 1.25), (300, 1.10)):
        results = {
            name: recording(name, turns, times=5 if name == US else 1 + 2 * (turns == 30)) for name in (US, *TRACERS)
        }
        ratio = results[US]["ratio"]
        row(
            f"CPU of an instrumented call over a plain one, {turns} turns",
            f"{ratio:.2f}",
            spread(results, "ratio", ".2f")[0],
            most,
            ratio <= most,
        )
    size = results[US]["bytes"]
    row(
        "Bytes written over unique text, 300 turns", f"{size:.2f}", spread(results, "bytes", ".0f")[0], 2.5, size <= 2.5
    )
    with receiving() as (receiver, variables):
        results = {}
        for name in (US, *TRACERS):
            results[name] = recording(name, 30, variables["OTEL_EXPORTER_OTLP_ENDPOINT"])
            assert sum(map(len, receiver.bodies)) > 1e6, f"{name} exported no content"
            receiver.bodies.clear()
    peers, best = spread(results, "ratio", ".2f")
    row(
        "CPU with OTLP export of content, streamed, 30 turns",
        f"{results[US]['ratio']:.2f}",
        peers,
        "below the best peer",
        results[US]["ratio"] < best,
    )
    results = {name: recording(name, 0, times=7) for name in (US, *TRACERS)}
    (peers, best), ours, bare = (
        spread(results, "startup_ms", ".0f"),
        results[US]["startup_ms"],
        recording("bare", 0, times=7)["startup_ms"],
    )
    row(
        "Import and `instrument()`, ms",
        f"{ours:.0f}",
        f"{peers} (the bare SDK: {bare:.0f})",
        "below the best peer",
        ours < best,
    )


def agentevals(folder):
    """The command that loads the dump and computes one trajectory metric, which every run passes."""
    turn = {
        "user_content": {"role": "user", "parts": [{"text": TASK}]},
        "intermediate_data": {"tool_uses": [{"name": "read", "args": {"page": page}} for page in range(30)]},
    }
    cases = folder / "evals.json"
    cases.write_text(json.dumps({"eval_set_id": "reader", "eval_cases": [{"eval_id": "read", "conversation": [turn]}]}))
    program = Path(python_of("agentevals")).with_name("agentevals")
    options = ("--format", "otlp-json", "--eval-set", cases, "-m", "tool_trajectory_avg_score")
    return program, "run", folder / "small/0.jsonl", *options


def analysis_rows(folder):
    analyze = (sys.executable, "-m", "harnesstrace", "analyze")
    count = dumps.write_runs(folder / "small", 100)
    seconds, memory = min(measured(*analyze, folder / "small") for _ in range(3))
    theirs, their_memory = min(measured(*agentevals(folder)) for _ in range(3))
    ours = f"{count / seconds:,.0f} ({theirs / seconds:.1f} times)"
    row(
        f"Scoring 100 MB ({count:,} spans), spans per CPU second",
        ours,
        f"agentevals-cli: {count / theirs:,.0f}",
        "5 times",
        theirs >= 5 * seconds,
    )
    row("Peak memory on that dump, MiB", f"{memory:.0f}", f"agentevals-cli: {their_memory:.0f}", 250, memory <= 250)
    dumps.write_runs(folder / "large", 1000, files=8)
    more_seconds, more_memory = measured(*analyze, folder / "large")
    row(
        "CPU at 1 GB, interleaved over 8 files, over that at 100 MB",
        f"{more_seconds / seconds:.1f}",
        "",
        "linear (12)",
        more_seconds <= 12 * seconds,
    )
    row("Peak memory at 1 GB over that at 100 MB", f"{more_memory / memory:.2f}", "", 2, more_memory <= 2 * memory)
    for name, tell, size in (("turns", dumps.turns, 5000), ("subagents", dumps.children, 500)):
        times = [one_run(folder, tell, each) for each in (size // 5, size)]
        row(
            f"CPU for one run of {size:,} {name} over one of {size // 5:,}",
            f"{times[1] / times[0]:.1f}",
            "",
            "linear (7)",
            times[1] <= 7 * times[0],
        )


def one_run(folder, tell, size):
    (folder / "one.jsonl").write_text("".join(dumps.line_of([span]) for span in dumps.recorded(lambda: tell(size))))
    times = []
    for _ in range(3):
        start = time.process_time()
        assert not harnesstrace.analyze(folder / "one.jsonl").findings
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    print(
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, "
        f"{len(os.sched_getaffinity(0))} cores\n"
    )
    print("| | harnesstrace | Peers | Target | Met |\n|---|---|---|---|---|", flush=True)
    if "analysis" not in sys.argv:
        recording_rows()
    if "recording" not in sys.argv:
        with tempfile.TemporaryDirectory() as scratch:
            analysis_rows(Path(scratch))
