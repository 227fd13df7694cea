"""What the user said in a run, and the words by which it can be searched for."""

from typing import Final

from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import opens_turn
from harnesstrace.runs.conversations.reply_keys import is_question
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.wire.messages import Content, PartType, parts_of

_MOST_WORDS: Final = 60
_STATUS_LINES: Final = 300
"""A harness tells of an exit code within so many characters of a result's start."""


def questions_in(request: ModelCall) -> list[Content]:
    """Return the user's texts that open the request's turn."""
    if request.side or not opens_turn(request):
        return []
    last_reply = max((at for at, each in enumerate(request.added) if each.role == "assistant"), default=-1)
    return [part.content for part in parts_of(filter(is_question, request.added[last_reply + 1 :]), PartType.TEXT)]


def first_prompt(run: Run) -> Content | None:
    if given := next((agent.input for agent in run.agents[:3] if agent.input and agent.leads), None):
        return given
    first = next((request for request in run.model_calls if not request.side and request.agent.leads), None)
    if first is None:
        return None
    # A question that is asked again adds nothing to the last request.
    texts = questions_in(first) or [
        part.content for part in parts_of(filter(is_question, first.history), PartType.TEXT)
    ]
    return next((text for text in reversed(texts) if not is_set_off(str(text)[:2000])), texts[-1] if texts else None)


def status_of(call: ToolCall) -> str:
    if call.denial:
        return "denied"
    origin, shown = call.origin, call.shown
    for process in call.ran.processes if call.ran else ():
        if process.failed:
            return f"exit {process.exit_code}" if process.exit_code else f"signal {process.signal}"
    text = shown.text if shown else str(call.result.content) if call.result else None
    if text and call.ran is None and phrase("shell_tool").search(call.name):
        codes = phrase("stated_exit_code").findall(f"{text[:_STATUS_LINES]}\n{text[-_STATUS_LINES:]}")
        if codes and int(codes[0]):
            return f"exit {codes[0]}"
    if (origin and origin.failed) or (shown and shown.is_error):
        return "error"
    if origin is None:
        return "ok" if shown and not (call.asked and call.asked.bad) else "not run"
    return str(origin.status or "unfinished")


def search_words(run: Run) -> list[Content]:
    """List the run's tools, files, errors and later prompts, for a page's search."""
    found: dict[Content, None] = dict.fromkeys(call.name for call in run.tool_calls)
    found |= dict.fromkeys(change.name for change in run.files)
    for call in run.tool_calls:
        given = call.asked.arguments.value if call.asked else None
        paths = (
            value
            for key, value in (given.items() if isinstance(given, dict) else ())
            if phrase("path_field").search(key)
        )
        found |= dict.fromkeys(path for path in paths if isinstance(path, str))
    errors: dict[Content, None] = dict.fromkeys(
        str(step.fault) for step in (*run.agents, *run.model_calls) if step.fault
    )
    for call in (each for each in run.tool_calls if status_of(each) != "ok"):
        errors[
            str(call.origin.fault) if call.origin and call.origin.fault else call.shown.content if call.shown else ""
        ] = None
    prompts = [text for request in run.model_calls[1:] for text in questions_in(request)]
    return [*list(found)[: 3 * _MOST_WORDS], *list(errors)[:_MOST_WORDS], *prompts[:_MOST_WORDS]]
