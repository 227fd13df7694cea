"""Records a failure, replays it, confirms it, mends it and replays it clean. A scripted model plays the real one."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harnesstrace.probe import ScriptedModel, call, say

TEST = """
from agent import answer
from harnesstrace.testing import replay

def test_a_long_log():
    with replay("long-log.jsonl") as recorded:
        for turn in recorded.turns:
            answer(turn)
"""


def model_that_reads(request):
    if not request.results:
        return call("read_log", {"job": "nightly"})
    return say("The linker is missing." if "linker" in request.results[-1].text else "All modules compiled fine.")


def step(title, status, *words, **options):
    print(f"\n=== {title}\n$ python {' '.join(words)}", flush=True)
    if subprocess.run([sys.executable, *words], text=True, check=False, **options).returncode != status:
        sys.exit(f"expected the exit status {status}")


with tempfile.TemporaryDirectory() as folder:
    agent = Path(shutil.copy(Path(__file__).with_name("agent.py"), folder))
    os.chdir(folder)
    os.environ["HARNESSTRACE_DIR"] = str(Path(folder, "journal"))
    replay = ("-m", "harnesstrace", "replay", "last", "--save", "long-log.jsonl", "--", sys.executable, "agent.py")
    with ScriptedModel(model_that_reads) as model:
        step("Record", 0, "agent.py", input="Why is the nightly build red?", env={**os.environ, **model.env})
        step("Replay: the defect is still there", 1, *replay)
        step("Confirm that it mattered", 0, "-m", "harnesstrace", "confirm", "last", "--base-url", model.openai_url)
    agent.write_text(agent.read_text().replace("result[:500]", "result"))
    step("Mended: the replay is clean", 0, *replay)
    Path("test_agent.py").write_text(TEST)
    step("And it stays so", 0, "-m", "pytest", "-q", "test_agent.py")
