"""Runs the example service against one real backend, and saves what that then holds. It needs a network of its own."""

import contextlib
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import urllib.request
from pathlib import Path
from urllib.parse import quote

from tests.support import ROOT, eventually, listens

TOOLS, HERE = ROOT / ".tools", os.getcwd()
SERVICE = [sys.executable, ROOT / "examples/service/run.py"]
MLFLOW_CLIENT = """
import mlflow, sys
mlflow.set_tracking_uri("http://127.0.0.1:5000")
traces = mlflow.search_traces(locations=[sys.argv[1]], return_type="list")
print("\\n".join(trace.to_json() for trace in traces))
"""


@contextlib.contextmanager
def serving(port, *command, **variables):
    env = {"HOME": HERE, "PATH": f"{Path(command[0]).parent}:/usr/bin:/bin", **variables}
    with subprocess.Popen(command, env=env, stdout=sys.stderr) as server:
        try:
            assert eventually(lambda: listens(port), 600)
            yield env
        finally:
            server.terminate()


def get(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"content-type": "application/json"})
    return urllib.request.urlopen(request).read()


def serve(name, content, port, *arguments, **variables):
    env = {
        **os.environ,
        **variables,
        "HARNESSTRACE_DIR": f"{HERE}/{name}",
        **({"HARNESSTRACE_CONTENT": "true"} if content else {}),
    }
    env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"} if port else {}
    return subprocess.Popen([*SERVICE, *arguments], env=env)


def phoenix():
    off = ("PHOENIX_TELEMETRY_ENABLED", "PHOENIX_ALLOW_EXTERNAL_RESOURCES", "PHOENIX_ENABLE_MCP_SERVER")
    own = {**dict.fromkeys(off, "false"), "PHOENIX_DISABLE_AGENT_ASSISTANT": "true", "PHOENIX_HOST": "127.0.0.1"}
    with serving(6006, TOOLS / "phoenix/bin/phoenix", "serve", **own, PHOENIX_WORKING_DIR=f"{HERE}/data"):
        for name in ("off", "on"):
            assert serve(name, name == "on", 6006, OTEL_EXPORTER_OTLP_HEADERS=f"x-project-name={name}").wait() == 0
            spans = f"http://127.0.0.1:6006/v1/projects/{name}/spans"
            assert eventually(lambda spans=spans: b"finding context" in get(f"{spans}?limit=1000"))
            Path(f"{name}.json").write_bytes(get(f"{spans}?limit=1000"))
            Path(f"{name}-otlp.json").write_bytes(get(f"{spans}/otlpv1?limit=1000"))


def mlflow():
    command = [TOOLS / "mlflow/bin/mlflow", "server", "--host", "127.0.0.1", "--workers", "1"]
    own = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving(5000, *command, "--backend-store-uri", "sqlite:///mlflow.db", **own) as env:
        for name in ("off", "on"):
            made = get("http://127.0.0.1:5000/api/2.0/mlflow/experiments/create", {"name": name})
            id = json.loads(made)["experiment_id"]
            assert (
                serve(name, name == "on", 5000, OTEL_EXPORTER_OTLP_HEADERS=f"x-mlflow-experiment-id={id}").wait() == 0
            )
            client = [TOOLS / "mlflow/bin/python", "-c", MLFLOW_CLIENT, id]
            Path(f"{name}.json").write_bytes(subprocess.check_output(client, env=env))


def prometheus():
    job = {"job_name": "harnesstrace", "static_configs": [{"targets": ["127.0.0.1:9464"]}]}
    rules = str(ROOT / "collector-config/prometheus/alerts.yaml")
    often = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    Path("prometheus.yml").write_text(json.dumps({"global": often, "rule_files": [rules], "scrape_configs": [job]}))
    with serving(
        9090,
        TOOLS / "prometheus/usr/bin/prometheus",
        "--config.file=prometheus.yml",
        "--web.listen-address=127.0.0.1:9090",
        "--storage.tsdb.path=data",
    ):
        assert serve("off", False, None, "--prometheus", "9464").wait() == 0
        # The service may be gone before Prometheus first scrapes, so another `watch` takes up its counters.
        watch = [sys.executable, "-m", "harnesstrace", "watch", "--prometheus", "9464"]
        with serving(9464, *watch, HARNESSTRACE_DIR=f"{HERE}/off"):
            assert eventually(lambda: series('harnesstrace_runs_total == 7 and on () ALERTS{alertstate="firing"}'))
        assert eventually(lambda: series('ALERTS{alertname="WatchGone"}'))
        Path("off.json").write_text(json.dumps(series('last_over_time({__name__=~"harnesstrace_.*|ALERTS"}[1h])')))


def series(query):
    return json.loads(get(f"http://127.0.0.1:9090/api/v1/query?query={quote(query)}"))["data"]["result"]


if __name__ == "__main__":
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # Bring loopback up.
    {"phoenix": phoenix, "mlflow": mlflow, "prometheus": prometheus}[sys.argv[1]]()
