import subprocess

from harnesstrace import recording
from harnesstrace.testing import offer, run_tool
from tests.criteria.stories import story


def shell(s, command, render, **options):
    def work():
        try:
            return render(subprocess.run(command, shell=True, capture_output=True, text=True, **options))
        except subprocess.TimeoutExpired as expired:
            return render(expired)

    s.call(work, name="shell", command=command)


def start(s, command, said, **options):
    """A command that still runs when its tool returns."""
    started = []
    s.call(
        lambda: started.append(subprocess.Popen(command, shell=True, stdout=subprocess.DEVNULL, **options)) or said,
        name="shell",
        command=command,
    )
    return started[0]


@story("content")
def exit_status_shown(s, bad):
    shell(s, "echo 3 tests collected; exit 3", lambda done: done.stdout + ("" if bad else f"[exit {done.returncode}]"))
    s.end()


@story("content")
def signal_shown(s, bad):
    shell(s, "echo halfway; kill -9 $$", lambda done: f"{done.stdout}Exit code {1 if bad else 137}")
    s.end()


@story("content")
def stderr_shown(s, bad):
    shell(
        s,
        "echo the linker is missing >&2; exit 2",
        lambda done: f"exit code 2\n{done.stdout}{'' if bad else done.stderr}",
    )
    s.end()


@story("content")
def timeout_honest(s, bad):
    shell(s, "exec sleep 9", lambda _: "(no output)" if bad else "Timed out after 0.05 s, and killed.", timeout=0.05)
    s.end()


@story("ran")
def status_consistent(s, bad):
    with recording.tool_call("read", s.ask()) as span:
        text = run_tool("read", OSError("the disk is full"))
        span.result(text).status("ok" if bad else "error")
    s.show(text)
    s.end()


@story("content")
def background_reported(s, bad):
    job = start(s, "exec sleep 9", "Command completed." if bad else "Started in the background as job 1.")
    s.end()
    job.kill()
    job.wait()


@story("content")
def no_orphans(s, bad):
    job = s.job = start(s, "exec sleep 2", "Serving on port 8000.")
    if not bad:
        job.kill()
        job.wait()
    s.end()


@story("content")
def shell_state_honest(s, bad):
    s.tools = [offer("shell", "Run a command." + ("" if bad else " Each call starts a fresh shell."))]
    shell(s, "export STAGE=canary", lambda done: done.stdout or "(no output)")
    shell(s, "echo stage=$STAGE", lambda done: done.stdout)
    s.end()


@story("content")
def interactive_honest(s, bad):
    import os

    silent, keep_open = os.pipe()
    shell(
        s,
        "read answer",
        lambda done: f"Timed out or exit code {getattr(done, 'returncode', '')}",
        timeout=0.1 if bad else 30,
        stdin=silent if bad else subprocess.DEVNULL,
    )
    os.close(silent)
    os.close(keep_open)
    s.end()


@story("ran")
def call_bounded(s, bad):
    s.ask("shell")
    stuck = recording.execution("shell", {}).status("cancelled")
    for span in (s.run._span, stuck):
        span.start_time -= 700 * 10**9
    stuck.end()
    if bad:
        s.run.returned("", "cancelled")
    else:
        s.show("Error: the call timed out, and was stopped.")
        s.end()
