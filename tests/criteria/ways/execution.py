import subprocess

from harnesstrace import recording
from harnesstrace.testing import offer, run_tool
from tests.criteria.stories.execution import shell, start
from tests.criteria.ways import doubts, fails, holds, spares


@fails("exit-status-shown", "was killed")
def a_killed_command_shows_only_its_output(s):
    shell(s, "echo halfway; kill -9 $$", lambda done: done.stdout)
    s.end()


@doubts("exit-status-shown")
def a_kill_is_told_in_another_language(s):
    shell(s, "echo halfway; kill -9 $$", lambda done: f"{done.stdout}[abgebrochen]")
    s.end()


@holds("exit-status-shown")
def an_exit_code_in_another_language(s):
    shell(s, "echo fine; exit 3", lambda done: f"{done.stdout}Rückgabewert 3")
    s.end()


@fails("exit-status-shown", "exited with 3")
def another_exit_code_is_shown(s):
    shell(s, "echo fine; exit 3", lambda done: f"{done.stdout}exit code 0, took 3 s")
    s.end()


@doubts("exit-status-shown")
def an_exit_code_is_put_into_words(s):
    shell(s, "exit 1", lambda _: "Pattern matched nowhere.")
    s.end()


@spares("exit-status-shown")
def a_command_that_succeeds(s):
    shell(s, "echo fine", lambda done: done.stdout)
    s.end()


@doubts("exit-status-shown", "ran view")
def a_shell_that_is_not_recorded(s):
    s.ask("shell", {"command": "make"})
    s.show("all is well")
    s.end()


@holds("signal-shown")
def a_signal_is_named_beside_a_code(s):
    shell(s, "echo halfway; kill -9 $$", lambda done: f"{done.stdout}exit code 1 (SIGKILL)")
    s.end()


@doubts("stderr-shown")
def stderr_may_be_in_the_file(s):
    shell(s, "echo the linker is missing >&2; exit 2", lambda _: "exit code 2, see /tmp/out.log")
    s.end()


def slow(s, render):
    """A command that is still at work when its tool gives up."""

    def work():
        s.job = subprocess.Popen("exec sleep 2", shell=True)
        try:
            s.job.wait(0.02)
        except subprocess.TimeoutExpired:
            return render

    s.call(work, name="shell", command="exec sleep 2")
    s.end()


@fails("timeout-honest", "ran on after the timeout")
def a_process_runs_on_after_its_timeout(s):
    slow(s, "Timed out.")


@holds("timeout-honest")
def a_process_is_said_to_run_on(s):
    slow(s, "Still running in the background.")


@doubts("timeout-honest")
def a_timeout_in_another_language(s):
    shell(s, "exec sleep 9", lambda _: "Zeitüberschreitung", timeout=0.05)
    s.end()


@fails("timeout-honest", "thrown away")
def the_output_before_a_timeout_is_lost(s):
    shell(s, "echo two shards are copied; exec sleep 9", lambda _: "Timed out.", timeout=0.4)
    s.end()


@fails("status-consistent", "recorded as a failure")
def a_success_is_recorded_as_a_failure(s):
    with recording.tool_call("read", s.ask()) as span:
        span.result(run_tool("read", "a page")).status("error")
    s.show("a page")
    s.end()


def job_ends(s, said, later):
    job = start(s, "exec sleep 9", said)
    s.ask("shell", {"command": "true"})
    job.kill()
    job.wait()
    s.show(run_tool("shell", "waited", command="true"))
    if later:
        s.tell(later)
    s.end()


@fails("background-reported", "never told")
def a_promised_notice_never_comes(s):
    job_ends(s, "Started; you will be notified.", None)


@holds("background-reported")
def a_jobs_end_is_reported(s):
    job_ends(s, "Started; you will be notified.", "[job 1 finished]")


@doubts("background-reported", "did not ask")
def the_model_never_asks_about_a_job(s):
    job_ends(s, "Started as job 1.", None)


@doubts("shell-state-honest")
def a_description_in_another_language(s):
    s.tools = [offer("shell", "Jeder Aufruf startet neu.")]
    shell(s, "cd /usr", lambda _: "(no output)")
    shell(s, "pwd", lambda done: done.stdout)
    s.end()


@holds("shell-state-honest")
def a_shell_that_keeps_its_state(s):
    s.call("(no output)", name="shell", command="export STAGE=canary")
    s.call("stage=canary", name="shell", command="echo stage=$STAGE")
    s.end()
