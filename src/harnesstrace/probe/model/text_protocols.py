"""Writes the scripted model's calls and answers as a prompt teaches them, for harnesses with no native tools."""

import json
import re
from dataclasses import replace
from typing import Final

from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.serving.content import ScriptedCall

SHELL: Final = "bash"
"""The name under which `--safe` lets a harness run the commands that it takes from code fences."""
_SHELL_FENCE: Final = re.compile(r"```(\w*bash\w*|sh|shell)\b")
_PYTHON_FENCE: Final = re.compile(r"```(py|python|tool_code)\b")


def shell_fence(request: Request) -> str | None:
    found = _SHELL_FENCE.search(request.prompt)
    return found[1] if found and not request.tools and not _is_react(request) else None


def takes_calls_as_text(request: Request) -> bool:
    """Tell whether a request that offers no tools teaches a way to write calls as text."""
    return _is_react(request) or "<tool_call>" in request.prompt or _is_code(request)


def _is_react(request: Request) -> bool:
    return "Action Input" in request.prompt


def _is_code(request: Request) -> bool:
    return "final_answer(" in request.prompt and (
        "<code>" in request.prompt or bool(_PYTHON_FENCE.search(request.prompt))
    )


def written(request: Request, reply: Reply) -> Reply:
    """Rewrite a reply's calls as the text that the prompt teaches. ReAct and a shell take only the first call."""
    if request.tools or not reply.calls:
        return reply
    first, is_whole = reply.calls[0], reply.ending == "complete"
    if _is_react(request):
        text = f"Thought: I will use a tool.\nAction: {first.name}\nAction Input: {first.arguments}"
    elif "<tool_call>" in request.prompt:
        calls = (f'<tool_call>\n{{"name": "{each.name}", "arguments": {each.arguments}' for each in reply.calls)
        text = "}\n</tool_call>\n".join(calls) + "}\n</tool_call>" * is_whole
    elif _is_code(request):
        text = _code(request, "\n".join(map(_statement, reply.calls)), is_whole)
    elif language := shell_fence(request):
        command = (loads_or(first.arguments) or loads_or(first.arguments + '"}') or {}).get("command", "")
        text = f"I will run a command.\n```{language}\n{command}" + "\n```" * is_whole
    else:
        return reply
    return replace(reply, text=text, calls=())


def _statement(call: ScriptedCall) -> str:
    arguments = loads_or(call.arguments)
    return f"print({call.name}(**{call.arguments if arguments is None else repr(arguments)}))"


def _code(request: Request, code: str, is_whole: bool = True) -> str:
    fence = _PYTHON_FENCE.search(request.prompt)
    opening, closing = ("<code>", "</code>") if "<code>" in request.prompt or not fence else (fence[0], "```")
    return f"{opening}\n{code}" + f"\n{closing}" * is_whole


def answer(request: Request, text: str, may_call_final_answer: bool) -> str:
    if not request.tools and _is_react(request):
        return f"Thought: I can answer now.\n{'Final Answer' if 'Final Answer' in request.prompt else 'Answer'}: {text}"
    # A code agent ends its run by calling a function in its reply.
    if not request.tools and "final_answer(" in request.text and may_call_final_answer:
        return _code(request, f"final_answer({json.dumps(text)})")
    return text
