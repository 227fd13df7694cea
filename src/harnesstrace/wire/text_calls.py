"""Tool calls that a model writes as text: ReAct actions, JSON, and blocks of code or commands."""

import ast
import json
import re
from enum import StrEnum
from typing import Any, Final, NamedTuple

from harnesstrace.wire.jsontext import as_text, dumps

_ACTION: Final = re.compile(r"^[ \t*#]{0,8}Action(?: \d{1,3})?\*{0,2}:[ \t*`]{0,8}([\w.-]{1,80})", re.MULTILINE)
_INPUT: Final = re.compile(r"[^\n]{0,80}\n\s{0,8}[*#]{0,3}Action Input(?: \d{1,3})?\*{0,2}:\*{0,2}|:|(?=[\[(])")
_INPUT_END: Final = re.compile(r"\n\W{0,4}(?:Observation|PAUSE|Thought|Action|Final Answer)\b")
_JSON_START: Final = re.compile(r"<tool_call>\s{0,8}(?=\{)|(?:\A|Action:|```(?:json)?)\s{0,8}(?=\{)")
_BLOCK: Final = re.compile(r"<(code|execute\w{0,12})>|^[ \t]{0,8}```(\w{1,30})[ \t]{0,8}\n", re.MULTILINE)
_LANGUAGE: Final = re.compile(r"(py|python|ipython|tool_code|code|execute(?:_ipython)?)|(?=\w*(?:bash|shell))\w+|z?sh")
_NAME_KEYS: Final = ("name", "tool", "tool_name", "action", "function")
_ARGUMENT_KEYS: Final = ("arguments", "args", "action_input", "input", "tool_input", "parameters", "params")
_ENDINGS: Final = ("finalanswer", "final", "finish", "answer", "none", "n")
_TEACHES_CODE: Final = re.compile(r"\b(?:execut|run\b|observation)", re.IGNORECASE)
_LONGEST_LITERAL: Final = 20_000
_MOST_CALLS: Final = 20


class Protocol(StrEnum):
    REACT = "react"
    JSON = "json"
    CODE = "code"


class TextCall(NamedTuple):
    protocol: Protocol
    name: str
    """For a code block, `python` or `bash`."""
    arguments: str
    """For a code block, an object with its `code`."""
    mark: str
    """What a prompt must hold if it teaches this call."""
    closed: bool = True


def calls_in(text: str) -> list[TextCall]:
    """Find the calls that a text holds, whether or not the prompt taught their syntax."""
    if "Action" in text and (call := _action(text)):
        return [call]
    return ("{" in text and _json_calls(text)) or _blocks(text)


def is_taught(call: TextCall, prompt: str) -> bool:
    if call.protocol is not Protocol.CODE:
        return call.mark in prompt and (call.protocol is Protocol.JSON or "Action" in prompt)
    return (call.mark in prompt or "code block" in prompt) and bool(_TEACHES_CODE.search(prompt))


def _is_an_ending(name: str) -> bool:
    return re.sub("[ _]", "", name.lower()) in _ENDINGS


def _action(text: str) -> TextCall | None:
    """Parse `Action: name` with an `Action Input:` line, or `name: input`, `name[input]` or `name(input)`."""
    found = _ACTION.search(text)
    if found is None or _is_an_ending(found[1]) or not (opening := _INPUT.match(text, found.end())):
        return None
    rest, *after = _INPUT_END.split(text[opening.end() :], maxsplit=1)
    given = rest.strip().removeprefix("```json").strip("`").strip()
    if not opening[0]:
        given = given[1:].removesuffix("]" if given.startswith("[") else ")")
    value = _object_at(given, 0) if given.startswith("{") else None
    is_closed = bool(after) or value is not None
    return TextCall(Protocol.REACT, found[1], given if value is None else dumps(value), found[1], is_closed)


def _object_at(text: str, start: int) -> dict[str, Any] | None:
    """Parse the object at an offset as harnesses do: ignoring what follows it, and taking Python literals too."""
    try:
        value = json.JSONDecoder(strict=False).raw_decode(text, start)[0]
    except (ValueError, RecursionError):
        value = _literal(text[start : text.rfind("}") + 1])
    return value if isinstance(value, dict) else None


def _literal(text: str) -> Any:
    if "\\" in text or len(text) > _LONGEST_LITERAL:  # Python warns of an escape that it does not know.
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _json_calls(text: str) -> list[TextCall]:
    found = []
    for opening, _ in zip(_JSON_START.finditer(text), range(_MOST_CALLS), strict=False):
        table = _object_at(text, opening.end()) or {}
        name = next((table[key] for key in _NAME_KEYS if isinstance(table.get(key), str)), None)
        key = next((key for key in _ARGUMENT_KEYS if key in table), None)
        if name and key and not _is_an_ending(name):
            found.append(TextCall(Protocol.JSON, name, as_text(table[key]), name))
    return found


def _blocks(text: str) -> list[TextCall]:
    """Join all code blocks in the first one's language into one call, since harnesses differ in which they run."""
    codes: list[str] = []
    name, mark, closed, at = "", "", True, 0
    while opening := _BLOCK.search(text, at):
        end = text.find(f"</{opening[1]}>" if opening[1] else "\n```", opening.end())
        language = _LANGUAGE.fullmatch(opening[1] or opening[2])
        if language and name in ("", kind := "python" if language[1] else "bash"):
            name, mark, closed = kind, opening[0].strip(), end >= 0
            codes.append(text[opening.end() : end if closed else None].strip())
        at = end + 4 if end >= 0 else len(text)
    return [TextCall(Protocol.CODE, name, dumps({"code": "\n".join(codes)}), mark, closed)] if codes else []
