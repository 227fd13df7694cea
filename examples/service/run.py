"""Starts the service with two workers and `watch` beside it, against the scripted model, and holds three chats.

Set the OTEL_* variables to see the finding in a backend. Arguments go to `watch`, as in `--prometheus 9464`.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

from harnesstrace.probe import ScriptedModel, call, say

SCRIPT = [
    call("order_status", {"order_id": "A-1042"}),
    say("Order A-1042 was delivered on 6 March."),
    call("refund", {"order_id": "A-1042"}),
    say("I have refunded order A-1042."),
    call("refund", {"order_id": "A-1007"}),
    say("The refund of order A-1007 was not approved."),
    call("statement", {"month": "2026-02"}),
    say("I see no double charge in February."),
    say("You are welcome."),
]
TURNS = [
    ("first", "messages", {"text": "Where is order A-1042?"}),
    ("first", "messages", {"text": "It came broken. Please refund it."}),
    ("first", "decision", {"approved": True}),
    ("second", "messages", {"text": "I want my money back for order A-1007."}),
    ("second", "decision", {"approved": False}),
    ("third", "messages", {"text": "Was I charged twice in February?"}),
    ("third", "messages", {"text": "Thank you."}),
]


@contextlib.contextmanager
def running(*words, **options):
    with subprocess.Popen([sys.executable, "-m", *words], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def talk(port):
    for chat, path, given in TURNS:
        url = f"http://127.0.0.1:{port}/chats/{chat}/{path}?{urlencode(given)}"
        with urllib.request.urlopen(url, b"", timeout=120) as response:
            print(f"{chat}: {next(iter(given.values()))} -> {json.load(response)}", flush=True)


with (
    ScriptedModel(SCRIPT) as model,
    tempfile.TemporaryDirectory() as data,
    socket.create_server(("127.0.0.1", 0)) as door,
):
    own = {"OTEL_SERVICE_NAME": "support", "OTEL_RESOURCE_ATTRIBUTES": "service.version=1.4.0", "SUPPORT_DATA": data}
    env = {"HARNESSTRACE_DIR": f"{data}/journal", **os.environ, **model.env, **own}
    service = ["app:app", "--app-dir", str(Path(__file__).parent), "--workers", "2", "--log-level", "warning"]
    service += ["--fd", str(door.fileno()), "--timeout-worker-healthcheck", "120"]
    with (
        running("harnesstrace", "watch", *sys.argv[1:], env=env),
        running("uvicorn", *service, env=env, pass_fds=[door.fileno()]),
    ):
        talk(door.getsockname()[1])
        time.sleep(4)
