import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import harnesstrace
from harnesstrace.capture.spans import tracer
from harnesstrace.probe import ScriptedModel

ROOT = Path(__file__).parents[1]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Some libraries read their telemetry switches when they are imported.
with ScriptedModel() as _server:
    os.environ.update({name: value for name, value in _server.env.items() if _server.url not in value})


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OTEL_", "HARNESSTRACE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HARNESSTRACE_STRICT", "1")
    monkeypatch.setenv("HARNESSTRACE_DIR", str(tmp_path / ".harnesstrace"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    yield
    harnesstrace.uninstrument()


@pytest.fixture
def model(monkeypatch):
    """A scripted model, with every client pointed at it."""
    with ScriptedModel() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def recording():
    harnesstrace.instrument()


@pytest.fixture
def nothing_declared(monkeypatch):
    """Forget the names that other tests have declared as tools, since those are not searched for."""
    monkeypatch.setattr(tracer, "watched_tools", set())
    monkeypatch.setattr(tracer, "mcp_tools", set())


@pytest.fixture(autouse=True)
def _fresh_sdk_client(monkeypatch):
    """The Agents SDK shares one HTTP client, which cannot outlive the event loop of the test that made it."""
    if provider := sys.modules.get("agents.models.openai_provider"):
        monkeypatch.setattr(provider, "_http_client", None)
