"""The tools of an installed application are found, however it defines and dispatches them."""

import asyncio
import inspect
import sys
import types
from pathlib import Path

import pytest

from harnesstrace import semconv
from tests.capture import installed_agent
from tests.capture.test_tool_discovery import BIRDS, Conversation, results, thrice
from tests.support import failures, python, spans

pytestmark = pytest.mark.usefixtures("recording", "nothing_declared")


@pytest.fixture
def agent(monkeypatch):
    module = types.ModuleType("deskhand")
    monkeypatch.setitem(sys.modules, "deskhand", module)
    exec(compile(Path(installed_agent.__file__).read_text(), "/venv/site-packages/deskhand.py", "exec"), vars(module))
    return module


def converse(chat, dispatch):
    return asyncio.run(chat.run_async(dispatch)) if inspect.iscoroutinefunction(dispatch) else chat.run(dispatch)


@pytest.mark.parametrize("way", installed_agent.WAYS)
def test_the_tool_and_its_result_are_seen(way, agent):
    converse(Conversation("ledger", *({"topic": each} for each in ("birds", "fish", "frogs"))), agent.WAYS[way])
    assert [each.attributes[semconv.CODE_FUNCTION] for each in spans("execution")] == agent.workers
    assert ["four of them are young" in each for each in results()] == [True] * 3
    assert not failures()
