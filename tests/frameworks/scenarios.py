"""What the scripted model does in each scenario, whatever the framework."""

from dataclasses import dataclass, replace

from harnesstrace.probe import call, error, overflow, rate_limited, say
from tests.frameworks import tools
from tests.frameworks.drivers import Options

DONE, DISPATCH, CHILD_DONE = "All done.", "<dispatch>", "<child done>"
CHILD_ANSWER = "The helper counted eleven herons."
BROKEN = '{"text": "a", oops}'


@dataclass(frozen=True)
class Scenario:
    steps: tuple
    options: Options = Options()  # noqa: RUF009
    child_steps: tuple = ()
    """The last is repeated for as long as the child asks."""


def produce(kind, **more):
    return call("produce", {"kind": kind}, **more)


def echo(text, **more):
    return call("echo", {"text": text}, **more)


def endless(request):
    forced = not request.tools or "absolute best" in request.text or "call limit reached" in request.text
    forced = forced or request.body.get("tool_choice") == "none"
    return say("My best guess.") if forced else echo(f"turn {request.index}")


def lookup(kind):
    def step(request):
        # A framework may rename an MCP tool.
        return call(
            next(name for name, tool in request.tools.items() if "Look up." in tool.description), {"kind": kind}
        )

    return Scenario((step,), Options(mcp=True))


STREAM, CHILD = Options(stream=True), Options(child=True)
CUT_CALL = echo("rm -r /data/tmp")
SCENARIOS = {
    "plain": Scenario((echo("hello"),)),
    "plain_stream": Scenario((say("Let me look.") + echo("hello"),), STREAM),
    "parallel": Scenario((produce("first") + produce("second"),)),
    **{kind: Scenario((produce(kind),)) for kind in ("record", "raises", "big", "none", "bytes", "object")},
    "parallel_fail": Scenario((produce("first") + produce("raises") + produce("slow"),)),
    "exit_code": Scenario((call("shell", {"command": "echo all fine; exit 3"}),)),
    "bad_json": Scenario((call("echo", BROKEN),)),
    "bad_json_optional": Scenario((call("optional", BROKEN),)),
    "missing_arg": Scenario((call("echo", {}),)),
    "unknown_tool": Scenario((call("teleport", {"to": "Mars"}),)),
    "dup_ids": Scenario((produce("first", id="call_x") + produce("second", id="call_x"),)),
    "dup_ids_turns": Scenario((echo("one", id="call_x"), echo("two", id="call_x"))),
    "length_tool": Scenario((CUT_CALL.cut_off(),)),
    "length_tool_stream": Scenario((CUT_CALL.cut_off(),), STREAM),
    "stream_cut": Scenario((CUT_CALL.ended_early(),), STREAM),
    "length_text": Scenario((say("The answer is fort").cut_off(),)),
    "empty": Scenario((say(""),)),
    "http_429": Scenario((echo("hello"), rate_limited())),
    "http_500": Scenario((echo("hello"), error(500, retry_after=0.01))),
    "overflow": Scenario((echo("hello"), overflow())),
    "max_turns": Scenario((endless,) * 8, Options(limit=3)),
    "subagent": Scenario((DISPATCH,), CHILD, (echo("child"), CHILD_DONE)),
    "sub_tool_raises": Scenario((DISPATCH,), CHILD, (produce("raises"), CHILD_DONE)),
    "sub_raises": Scenario((DISPATCH,), CHILD, (error(400, "the model is retired"),)),
    "sub_max_turns": Scenario((DISPATCH,), replace(CHILD, child_limit=3), (endless,)),
    "sub_length": Scenario((DISPATCH,), CHILD, (say("The helper counted ele").cut_off(), CHILD_DONE)),
    **{f"mcp_{kind}": lookup(kind) for kind in ("plain", "error", "structured", "only_structured", "multi", "image")},
}
CHILD_TASK = "Count the herons."


def script(scenario, driver):
    """The parent's and the child's requests are told apart by whose task they hold."""
    finish = getattr(driver, "finish", say)
    parent, child = list(scenario.steps), list(scenario.child_steps)

    def answer(request):
        if child and "Do the job" not in request.text:
            step = child.pop(0) if len(child) > 1 else child[0]
        else:
            step = parent.pop(0) if parent else DONE
        named = {DONE: finish(DONE), CHILD_DONE: finish(CHILD_ANSWER), DISPATCH: driver.dispatch(CHILD_TASK)}
        return named[step] if isinstance(step, str) else step(request) if callable(step) else step

    return answer


def play(scenario, driver, model):
    """What the caller got, or the exception's type and message; and what the tools were given."""
    model.play(script(scenario, driver))
    tools.invocations.clear()
    try:
        result = driver.run(scenario.options)
    except Exception as raised:
        result = (type(raised), str(raised))
    return result, sorted(tools.invocations)
