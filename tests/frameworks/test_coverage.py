"""A call that the framework answers itself, or that the model's own code makes, lacks nothing."""

import asyncio

import pytest

import harnesstrace
from harnesstrace.analysis import Policy
from harnesstrace.probe import call
from tests.support import failures

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("recording")]


def look(text: str) -> str:
    """Look a parcel up.

    Args:
        text: the parcel
    """
    return f"{text} lies in the depot at Lyon"


def hand_over(**billing):
    from agents import Agent, RunConfig, Runner

    triage = Agent("triage", model="m", handoffs=[Agent("billing", model="m", **billing)])
    asyncio.run(Runner.run(triage, "I was charged twice.", run_config=RunConfig(tracing_disabled=True)))


def test_a_handoff(model):
    model.play([call("transfer_to_billing"), "I have refunded the second charge."])
    hand_over()
    summary = harnesstrace.analyze().summary
    assert (summary.harness_score, summary.coverage) == (100, 1)


def test_after_a_handoff_a_finding_is_the_receivers(model):
    from agents import function_tool

    def broken(text: str) -> str:
        raise OSError("the ledger is locked")

    model.play([call("transfer_to_billing"), call("broken", {"text": "May"}), "That did not work."])
    hand_over(tools=[function_tool(broken, failure_error_function=lambda *_: "The tool failed.")])
    (criterion,) = failures()
    for agent, standing in (("billing", set()), ("triage", {criterion})):
        policy = Policy(accept=[{"criterion": criterion, "agent": agent, "reason": "Meant."}])
        assert failures(harnesstrace.analyze(policy=policy)) == standing


def test_a_tool_that_the_models_code_calls(model):
    from smolagents import CodeAgent, OpenAIModel, tool

    model.play(["<code>\nprint(look(text='P7')[-4:])\n</code>", "<code>\nfinal_answer('Lyon')\n</code>"])
    assert CodeAgent([tool(look)], OpenAIModel("m"), verbosity_level=-1).run("Where is P7?") == "Lyon"
    summary = harnesstrace.analyze().summary
    assert (summary.harness_score, summary.coverage) == (100, 1)
