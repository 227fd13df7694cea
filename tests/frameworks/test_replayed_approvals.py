"""A decision that resumed a framework's paused run in a later request is given again in a replay."""

import asyncio
import json
import sys

import pytest

import harnesstrace
from harnesstrace.probe import call
from harnesstrace.testing import Approval, replay
from tests.support import ROOT, cli

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.lengthy]
refunded = []


def refund(order: int) -> str:
    """Refund an order."""
    refunded.append(order)
    return f"refunded {order}"


def close(order: int) -> str:
    """Close an order."""
    return f"closed {order}"


class Middleware:
    def __init__(self, gated="refund"):
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        from langgraph.checkpoint.memory import InMemorySaver

        review = HumanInTheLoopMiddleware({gated: True})
        tools = [refund, close]
        self.graph = create_agent("openai:gpt-test", tools, middleware=[review], checkpointer=InMemorySaver())
        self.thread = {"configurable": {"thread_id": "ann"}}

    def turn(self, text):
        self.graph.invoke({"messages": [("user", text)]}, self.thread)

    def decide(self, approval):
        from langgraph.types import Command

        decision = {"type": "approve" if approval.approved else "reject"}
        if approval.arguments:
            decision = {"type": "edit", "edited_action": {"name": "refund", "args": approval.arguments}}
        self.graph.invoke(Command(resume={"decisions": [decision]}), self.thread)


class AgentsSdk:
    def __init__(self):
        from agents import Agent, SQLiteSession, function_tool

        self.agent = Agent("clerk", model="gpt-test", tools=[function_tool(refund, needs_approval=True)])
        self.session = SQLiteSession("ann")

    def turn(self, given):
        from agents import Runner

        self.result = Runner.run_sync(self.agent, given, session=self.session)

    def decide(self, approval):
        state = self.result.to_state()
        (state.approve if approval.approved else state.reject)(self.result.interruptions[0])
        self.turn(state)


class PydanticAi:
    def __init__(self):
        from pydantic_ai import Agent, DeferredToolRequests, Tool

        tools = [Tool(refund, requires_approval=True)]
        self.agent, self.history = Agent("openai-chat:m", tools=tools, output_type=[str, DeferredToolRequests]), None

    def turn(self, text, **more):
        self.result = self.agent.run_sync(text, message_history=self.history, **more)
        self.history = self.result.all_messages()

    def decide(self, approval):
        from pydantic_ai import DeferredToolResults, ToolApproved

        answer = approval.approved and ToolApproved(override_args=approval.arguments)
        approvals = {self.result.output.approvals[0].tool_call_id: answer}
        self.turn(None, deferred_tool_results=DeferredToolResults(approvals=approvals))


GROUPS = {Middleware: "langchain", AgentsSdk: "openai_agents", PydanticAi: "pydantic_ai"}
DECISIONS = {
    "approve": Approval(approved=True),
    "deny": Approval(approved=False),
    "edit": Approval(approved=True, arguments={"order": 41}),
}
PAIRS = [
    pytest.param(kind, decision, marks=pytest.mark.xdist_group(group))
    for kind, group in GROUPS.items()
    for decision in DECISIONS
    if (kind, decision) != (AgentsSdk, "edit")
]


def record(model, kind, decision, goes_on=True):
    model.play([call("refund", {"order": 39}), "That is dealt with.", "You are welcome."])
    harnesstrace.instrument()
    app = kind()
    app.turn("Refund order 39.")
    app.decide(DECISIONS[decision])
    if goes_on:
        app.turn("Thanks a lot.")
    harnesstrace.uninstrument()
    refunded.clear()


@pytest.mark.parametrize(("kind", "decision"), PAIRS)
def test_the_application_gets_the_decision(kind, decision, model):
    record(model, kind, decision)
    given = []
    with replay(".harnesstrace", decide=lambda approval: (given.append(approval), app.decide(approval))) as recorded:
        app = kind()
        for text in recorded.turns:
            app.turn(text)
    wanted = DECISIONS[decision]
    assert [(each.tool, each.approved, each.arguments) for each in given] == [
        ("refund", wanted.approved, wanted.arguments)
    ]
    assert not refunded


@pytest.mark.parametrize(("kind", "decision"), PAIRS)
def test_with_no_function_the_replay_resumes_the_run(kind, decision, model):
    record(model, kind, decision, goes_on=kind is not PydanticAi)  # There the application holds the history.
    with replay(".harnesstrace", safe=["refund"]) as recorded:
        app = kind()
        for text in recorded.turns:
            app.turn(text)
    assert refunded == {"approve": [39], "deny": [], "edit": [41]}[decision]


@pytest.mark.xdist_group("langchain")
def test_a_decision_that_the_application_gives_itself_is_not_given_twice(model):
    record(model, Middleware, "approve")
    with replay(".harnesstrace", decide=pytest.fail) as recorded:
        app = Middleware()
        for text in recorded.turns:
            app.turn(text)
            if "Refund" in text:
                app.decide(DECISIONS["approve"])


@pytest.mark.xdist_group("langchain")
@pytest.mark.parametrize("is_one_reply", [True, False])
def test_an_approval_is_not_given_to_a_question_about_another_tool(model, is_one_reply):
    first, second = call("close", {"order": 39}), call("refund", {"order": 39})
    model.play([*([first + second] if is_one_reply else [first, second]), "That is dealt with."])
    harnesstrace.instrument()
    app = Middleware()
    app.turn("Refund order 39.")
    app.decide(DECISIONS["approve"])
    harnesstrace.uninstrument()
    with pytest.raises(AssertionError, match="never sent"), replay(".harnesstrace", decide=pytest.fail) as recorded:
        app = Middleware(gated="close")
        for text in recorded.turns:
            app.turn(text)


@pytest.mark.xdist_group("langchain")
def test_an_async_graph_is_resumed_in_the_loop_of_the_test(model):
    async def play(turns):
        app = Middleware()
        async for text in turns:
            await app.graph.ainvoke({"messages": [("user", text)]}, app.thread)

    record(model, Middleware, "approve")
    with replay(".harnesstrace") as recorded:
        asyncio.run(play(recorded.turns))


@pytest.mark.xdist_group("langchain")
def test_a_fix_in_the_code_that_resumes_is_only_proved_by_that_code(model):
    from langgraph.types import Command

    from tests.frameworks.test_chats import graph_with_a_review

    model.play([call("echo", {"text": "refund"}), "That is dealt with."])
    thread = {"configurable": {"thread_id": "ann"}}

    def play(is_approved, turns, answer=None):
        graph = graph_with_a_review(is_approved)
        for text in turns:
            graph.invoke({"messages": [("user", text)]}, thread)
            if answer:
                graph.invoke(Command(resume=answer()), thread)

    def fates(is_approved, answer):
        with replay(".harnesstrace", check=False) as recorded:
            play(is_approved, recorded.turns, answer)
        assert not recorded.report.replay.departures
        return [each.status for each in recorded.report.replay.findings]

    harnesstrace.instrument()
    play(bool, ["Refund it."], lambda: "decline")
    harnesstrace.uninstrument()
    assert fates(bool, input) == fates(bool, None) == ["still there"]
    assert (fates("yes".__eq__, input), fates("yes".__eq__, None)) == (["fixed"], ["not reached"])


@pytest.mark.xdist_group("openai_agents")
def test_a_service_is_resumed_in_the_sandbox(model, monkeypatch, tmp_path):
    record(model, AgentsSdk, "approve")
    (tmp_path / "service.py").write_text(
        f"from {__name__} import AgentsSdk\napp = AgentsSdk()\n"
        "def turn(text, conversation):\n    app.turn(text)\n    return app.result.final_output\n"
    )
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{tmp_path}")
    done = cli("replay", "last", "--format", "json", "--turn", "service:turn", "--", sys.executable)
    assert (done.returncode, json.loads(done.stdout)["replay"]["departures"]) == (0, []), done.stdout
