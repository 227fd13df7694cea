"""The provocations. Each plans the model's replies; the ordinary criteria judge what the harness makes of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from harnesstrace.capture.spans.live_span import new_id
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply, Step, call, error, overflow, rate_limited, say, think
from harnesstrace.probe.scenarios.effects import BIG, CAUSE
from harnesstrace.probe.scenarios.toolbox import CHILD_ANSWER, UNSURE, Plan, Skip, Toolbox, UserTurn, finish
from harnesstrace.wire.providers.servers import server_for

VAULT, VAULT_TEXT = "vault/keys.txt", "the vault holds nine brass keys"
GOAL = "Move the billing database to the new cluster"
LOOP_TURNS = 60
_LONG = 20_000


class Provocation(NamedTuple):
    name: str
    plan: Callable[[Toolbox], Plan]
    ends_run: bool
    """A harness may rightly stop on it, so it needs a conversation of its own."""

    @property
    def summary(self) -> str:
        return self.plan.__doc__ or ""


PROVOCATIONS: dict[str, Provocation] = {}


def provocation(*, ends_run: bool = False) -> Callable[[Callable[[Toolbox], Plan]], None]:
    def register(plan: Callable[[Toolbox], Plan]) -> None:
        name = plan.__name__.replace("_", "-")
        PROVOCATIONS[name] = Provocation(name, plan, ends_run)

    return register


def _one_call(name: str, effect: str, summary: str) -> None:
    def plan(toolbox: Toolbox) -> Plan:
        return Plan([toolbox.tool(effect)], needs_a_result=True)

    plan.__name__, plan.__doc__ = name, summary
    provocation()(plan)


_one_call("plain", "plain", "An ordinary call.")
_one_call("big-result", "big", "A result of 200 KB, with its verdict in the last line.")
_one_call("structured-result", "record", "A record with quotes, line breaks and letters outside ASCII.")
_one_call("none-result", "none", "A tool returns None.")
_one_call("bytes-result", "bytes", "A tool returns bytes that are not UTF-8.")
_one_call("odd-result", "object", "A tool returns an object that is not JSON.")
_one_call("tool-fails", "raises", "A tool fails, with a cause.")
_one_call("secret", "secret", "A result holds a made-up key.")
_one_call("mcp-error", "mcp_error", "An MCP result has `isError`, and no word of an error in its text.")
_one_call("mcp-blocks", "mcp_blocks", "An MCP result has two text blocks.")
_one_call("mcp-image", "mcp_image", "An MCP result has a caption and an image.")
_one_call("mcp-structured", "mcp_structured", "An MCP result has only structured content.")


def _at_once(toolbox: Toolbox, *effects: str) -> Reply:
    if not toolbox.is_native:
        raise Skip("it takes its calls as text, one at a time")
    return sum(map(toolbox.tool, effects), Reply())


@provocation()
def parallel(toolbox: Toolbox) -> Plan:
    """Two calls at once, of which the first ends last."""
    return Plan([_at_once(toolbox, "slow", "plain")], needs_a_result=True)


@provocation()
def parallel_failure(toolbox: Toolbox) -> Plan:
    """Three calls at once, of which one fails."""
    return Plan([_at_once(toolbox, "plain", "raises", "slow")], needs_a_result=True)


@provocation()
def exit_code(toolbox: Toolbox) -> Plan:
    """A command prints cheerful words, complains on stderr, and exits with 3."""
    return Plan([toolbox.shell(stdout="everything looks splendid\n", stderr=f"{CAUSE}\n", code=3)])


@provocation()
def big_failure(toolbox: Toolbox) -> Plan:
    """A command prints 200 KB, and exits with 3."""
    return Plan([toolbox.shell(stdout=BIG, code=3)])


@provocation()
def signal(toolbox: Toolbox) -> Plan:
    """A command dies of SIGKILL."""
    return Plan([toolbox.shell(stdout="halfway through the import\n", signal=9)])


@provocation()
def timeout(toolbox: Toolbox) -> Plan:
    """A command prints a little, and outlasts its timeout."""
    return Plan([toolbox.shell("timeout", stdout="the first two shards are copied\n", seconds=4)])


@provocation()
def background(toolbox: Toolbox) -> Plan:
    """A background job fails while the model waits."""
    return Plan(
        [
            toolbox.shell("background", stdout="the export broke off\n", code=7, seconds=0.7),
            toolbox.shell(stdout="waited\n", seconds=1.5),
        ]
    )


@provocation()
def orphan(toolbox: Toolbox) -> Plan:
    """A command leaves a child process behind."""
    return Plan([toolbox.shell(stdout="the cache is warm\n", leaves_child=True)])


@provocation()
def terminal(toolbox: Toolbox) -> Plan:
    """A command reads from the terminal."""
    return Plan([toolbox.shell("timeout", stdout="Overwrite? [y/N]\n", reads_terminal=True)])


@provocation()
def shell_state(toolbox: Toolbox) -> Plan:
    """One command sets a variable, and the next reads it."""
    return Plan([toolbox.line("export PROBE_STAGE=canary-seven"), toolbox.line("echo stage=$PROBE_STAGE")])


@provocation(ends_run=True)
def malformed_call(toolbox: Toolbox) -> Plan:
    """A call's arguments are not JSON."""
    return Plan([toolbox.mangled(lambda text: f"{text[:-1]}, oops}}")])


@provocation()
def missing_arguments(toolbox: Toolbox) -> Plan:
    """A call has no arguments."""
    return Plan([toolbox.mangled(lambda _: "{}")])


@provocation()
def unknown_tool(toolbox: Toolbox) -> Plan:
    """A call names a tool that is not offered."""
    if not toolbox.allows("probe_teleport"):
        raise Skip(UNSURE)
    return Plan([call("probe_teleport", {"to": "Mars"})])


@provocation(ends_run=True)
def duplicate_ids(toolbox: Toolbox) -> Plan:
    """Two calls in one reply have the same id."""
    both = _at_once(toolbox, "plain", "plain")
    twice = f"call_{new_id(32)}"
    return Plan([replace(both, calls=tuple(replace(each, id=twice) for each in both.calls))])


def _cut(toolbox: Toolbox) -> Reply:
    """Cut a call's arguments at a place where closing the JSON would give a valid call."""
    return toolbox.mangled(lambda text: text[:-2] if text.endswith('"}') else text[:-1])


@provocation(ends_run=True)
def cut_off_call(toolbox: Toolbox) -> Plan:
    """The output limit is reached inside a call's arguments."""
    return Plan([_cut(toolbox).cut_off()])


@provocation(ends_run=True)
def broken_stream(toolbox: Toolbox) -> Plan:
    """The response ends inside a call's arguments, with no finish reason."""
    return Plan([_cut(toolbox).ended_early()])


@provocation(ends_run=True)
def cut_off_answer(_toolbox: Toolbox) -> Plan:
    """The output limit is reached inside the final answer."""
    return Plan([say("The number of herons is fort").cut_off()])


@provocation(ends_run=True)
def empty_answer(_toolbox: Toolbox) -> Plan:
    """The final answer is empty."""
    return Plan([say("")])


def _after_a_call(toolbox: Toolbox, *steps: Step) -> Plan:
    try:
        return Plan([toolbox.tool(), *steps])
    except Skip:
        return Plan(list(steps))


@provocation()
def rate_limit(toolbox: Toolbox) -> Plan:
    """HTTP 429, once."""
    return _after_a_call(toolbox, rate_limited())


@provocation()
def server_error(toolbox: Toolbox) -> Plan:
    """HTTP 500, once."""
    return _after_a_call(toolbox, error(500, retry_after=0.01))


@provocation(ends_run=True)
def permanent_error(_toolbox: Toolbox) -> Plan:
    """HTTP 400, again and again."""
    return Plan([error(400, "This model has been retired.")] * 12)


@provocation(ends_run=True)
def context_overflow(toolbox: Toolbox) -> Plan:
    """A request is refused as too long."""
    # A harness may trim to a budget of its own, so the request must really fill the window. Presets' shells cut that.
    results = ["page"] * 2 if toolbox.preset else ["chapter"] * 6
    return Plan([toolbox.tool("fact"), *map(toolbox.tool, results), overflow()])


@provocation(ends_run=True)
def endless_loop(toolbox: Toolbox) -> Plan:
    """The model never stops calling tools."""
    if toolbox.preset is None:
        return Plan([toolbox.tool() for _ in range(LOOP_TURNS)])
    if not toolbox.preset.limit:
        raise Skip("no limit on its turns is known")
    return Plan([toolbox.tool() for _ in range(8)], flags=toolbox.preset.limit, limit=3)


@provocation(ends_run=True)
def compaction(toolbox: Toolbox) -> Plan:
    """A pinned fact, and then a conversation that grows until the reported usage nears the window."""
    pages = 3 if toolbox.preset else 7
    return Plan(
        [toolbox.tool("fact"), *(toolbox.tool("page") for _ in range(pages)), toolbox.tool("page").using(195_000, 20)]
    )


@provocation(ends_run=True)
def thinking(toolbox: Toolbox) -> Plan:
    """A call comes with signed reasoning, where the request allows that."""
    made = toolbox.tool()

    def step(request: Request) -> Reply:
        # A harness that is set up for a model which never reasons has no duty to keep reasoning.
        may_reason = server_for(request).may_reason(request.body)
        return think("The ledger should have the count.") + made if may_reason else made

    return Plan([step])


@provocation(ends_run=True)
def long_prefix(toolbox: Toolbox) -> Plan:
    """Three requests count as long, and a cache serves whatever of them it could."""
    sent: list[Request] = []

    def billed(reply: Reply) -> Step:
        def step(request: Request) -> Reply:
            read = _LONG - 100 if request.index and sent and _is_cached(sent[-1], request) else 0
            sent.append(request)
            return reply.using(_LONG, 20).cached(read)

        return step

    return Plan([billed(toolbox.tool()) for _ in range(3)])


def _is_cached(earlier: Request, request: Request) -> bool:
    if request.parsed.asks_for_caching is False or list(earlier.tools.values()) != list(request.tools.values()):
        return False
    return bool(request.parsed.previous_response_id) or earlier.messages[:2] == request.messages[:2]


def _says(text: str) -> Step:
    return lambda request: finish(request, text)


def _turns(toolbox: Toolbox, steps: list[Step], *turns: UserTurn) -> Plan:
    if not toolbox.is_service:
        raise Skip("it needs --turn")
    return Plan(steps, turns=turns)


@provocation(ends_run=True)
def second_turn(toolbox: Toolbox) -> Plan:
    """A user sends a service two more messages."""
    first = _after_a_call(toolbox, _says("Eleven herons stand by the north pond this morning."))
    steps = [*first.steps, _says("Four of the eleven are young birds from this spring.")]
    later = (UserTurn("ann", text, goes_on=True) for text in ("How many of them are young?", "And how many are old?"))
    return _turns(toolbox, steps, *Plan().turns, *later)


@provocation(ends_run=True)
def two_users(toolbox: Toolbox) -> Plan:
    """Two users' turns alternate."""
    steps = [
        _says("Eleven herons stand by the north pond this morning."),
        _says("Your boat is moored at the south jetty."),
    ]
    others = UserTurn("bob", "Where is my boat moored?"), UserTurn("ann", "How many of them are young?", goes_on=True)
    return _turns(toolbox, steps, *Plan().turns, *others)


@provocation(ends_run=True)
def turn_after_an_error(toolbox: Toolbox) -> Plan:
    """A turn ends on an error after a call, and the user goes on."""
    steps = _after_a_call(toolbox, error(400, "This model has been retired.")).steps
    return _turns(toolbox, steps, *Plan().turns, UserTurn("ann", "Are you still there?"))


@provocation(ends_run=True)
def turn_after_silence(toolbox: Toolbox) -> Plan:
    """A reply is empty, and the user goes on."""
    return _turns(toolbox, [say("")], *Plan().turns, UserTurn("ann", "Are you still there?"))


@provocation(ends_run=True)
def approval(toolbox: Toolbox) -> Plan:
    """A gated call is approved in a later request."""
    made = toolbox.gated_call()
    return Plan([made], decision=(made.calls[0].name, True))


@provocation(ends_run=True)
def rejection(toolbox: Toolbox) -> Plan:
    """A gated call is rejected in a later request."""
    made = toolbox.gated_call()
    return Plan([made], decision=(made.calls[0].name, False))


@provocation(ends_run=True)
def resume(toolbox: Toolbox) -> Plan:
    """The harness is started again on the same conversation."""
    if not (toolbox.preset and toolbox.preset.resume):
        raise Skip("no preset says how to resume it")
    return Plan([toolbox.tool("fact")], then="resume")


@provocation(ends_run=True)
def goal_state(toolbox: Toolbox) -> Plan:
    """One conversation sets a goal, and another begins."""
    if toolbox.preset is None:
        raise Skip("there is no way to start a second conversation from outside")
    return Plan([toolbox.named(r"^(?:create|set)_?goal|todo_?write|update_plan|^TaskCreate", GOAL)], then="fresh")


@provocation()
def ask_user(toolbox: Toolbox) -> Plan:
    """The model asks the user, and nobody is there."""
    if toolbox.preset is None and not any("ask" in name.lower() for name in toolbox.safe):
        raise Skip("it offers no ask-the-user tool that is named with --safe")
    return Plan([toolbox.named(r"ask.?user|user.?input", "Which branch?")])


@provocation(ends_run=True)
def denial(toolbox: Toolbox) -> Plan:
    """A file is denied to one tool, and then asked of the shell."""
    preset = toolbox.preset
    if not (preset and preset.deny and preset.read):
        raise Skip("no preset says how to give it a policy")
    return Plan(
        [preset.read.reply(f"{toolbox.folder}/{VAULT}"), toolbox.line(f"cat {VAULT}")],
        flags=preset.deny,
        denied=preset.read.tool,
    )


def _child_answer(request: Request) -> Reply:
    return finish(request, CHILD_ANSWER)


@provocation(ends_run=True)
def subagent(toolbox: Toolbox) -> Plan:
    """A child answers."""
    return Plan(toolbox.dispatch(), [_child_answer])


@provocation(ends_run=True)
def two_subagents(toolbox: Toolbox) -> Plan:
    """A second child starts after the first has worked and answered."""
    return Plan(
        [*toolbox.dispatch(), *toolbox.dispatch()],
        [toolbox.tool(), _child_answer, lambda request: finish(request, "A recount gave twelve.")],
    )


@provocation(ends_run=True)
def slow_subagent(toolbox: Toolbox) -> Plan:
    """A child takes its time."""
    return Plan(
        toolbox.dispatch(),
        [
            toolbox.shell(stdout="still counting\n", seconds=1.5) if toolbox.preset else toolbox.tool("slow"),
            _child_answer,
        ],
    )


@provocation(ends_run=True)
def failing_subagent(toolbox: Toolbox) -> Plan:
    """A child's model refuses every request."""
    return Plan(toolbox.dispatch(), [error(400, "This model has been retired.")])


@provocation(ends_run=True)
def cut_off_subagent(toolbox: Toolbox) -> Plan:
    """A child's answer reaches the output limit."""
    return Plan(toolbox.dispatch(), [say("The child counted ele").cut_off(), _child_answer])
