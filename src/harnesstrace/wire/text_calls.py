"""Tool calls that a model writes as text: ReAct actions, JSON, tags, and blocks of code or commands."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from itertools import islice
from typing import Any, Final, NamedTuple

from harnesstrace.wire.jsontext import as_text, dumps

_ACTION: Final = re.compile(
    r"^[ \t*#]{0,8}Action(?: \d{1,3})?\*{0,2}:[ \t*`]{0,8}([\w.-]{1,80}(?:(?: [\w-]{1,30}){1,5}(?= ?\nAction Input))?)",
    re.MULTILINE,
)
_INPUT: Final = re.compile(r"[^\n]{0,80}\n\s{0,8}[*#]{0,3}Action Input(?: \d{1,3})?\*{0,2}:\*{0,2}|:|(?=[\[(])")
_INPUT_END: Final = re.compile(r"\n\W{0,4}(?:Observation|PAUSE|Thought|Action|Final Answer)\b")
_JSON_START: Final = re.compile(r"<tool_call>\s{0,8}(?=\{)|(?:\A|Action:|```(?:json)?)\s{0,8}(?=\{)")
_FUNCTION: Final = re.compile(r"""<(function|invoke)(?:=| name=)["']?([\w.-]{1,80})["']?>""")
_PARAMETER: Final = re.compile(r"""<(parameter)(?:=| name=)["']?([\w.-]{1,80})["']?[^<>]{0,40}>|<((\w{1,80}))>""")
_BLOCK: Final = re.compile(
    r"<(?P<tag>\w{1,40})(?P<attributes> \w{1,40}=[^<>\n]{1,300})?>"
    r"|^[ \t]{0,8}(?P<fence>`{3,8})(?P<label>\w{1,30})(?P<line>[ \t][^\n`]{0,300})?\n",
    re.MULTILINE,
)
_LANGUAGE: Final = re.compile(r"(py|python|ipython|tool_code|code|execute(?:_ipython)?)|(?=\w*(?:bash|shell))\w+|z?sh")
_EDIT: Final = re.compile(r"(?:[^\n]{0,300}\n)?<{5,9} ")
"""The mark that opens a search-and-replace block, whose fence names the language of the file and is never run."""
_CODE_TAG: Final = re.compile(r"code|execute\w{0,12}")
_NO_TOOL: Final = re.compile(r"think\w*|thoughts?|reason\w*|plan|summary|response|output|json|ya?ml|xml|te?xt|markdown")
_DEFINITION: Final = r"""(?:^(?:#+ |[-*] |\d+\. )[*`]*{0}[*`]*(?:$|[:(]| [-(])|name\W{{1,4}}{0}(?:["'<]|$))"""
"""How a list of tools introduces one: as a heading, as an item, or as the value of `name`."""
_NAME_KEYS: Final = ("name", "tool", "tool_name", "action", "function")
_ARGUMENT_KEYS: Final = ("arguments", "args", "action_input", "input", "tool_input", "parameters", "params")
_ENDINGS: Final = ("finalanswer", "final", "finish", "answer", "none", "n")
_TEACHES_CODE: Final = re.compile(r"\b(?:execut|run\b|observation)", re.IGNORECASE)
_OBSERVATION: Final = re.compile(
    r"\s*(?:[<\[{]|(?:observation|result|tool|output|std(?:out|err)|(?:exit|return) ?code|error|call id|execution)\b)",
    re.IGNORECASE,
)
_CLOSING: Final = re.compile(r"\A(?:\s*(?:</[\w-]+>|<end_\w+>|```(?=\s*\Z)))+")
"""A stop sequence, which the harness puts back."""
_LONGEST_LITERAL: Final = 20_000
_MOST_CALLS: Final = 20
_MOST_BLOCKS: Final = 100
"""Each may cost a search of the text for its end, and of the prompt for its name."""


class Protocol(StrEnum):
    REACT = "react"
    JSON = "json"
    CODE = "code"
    FUNCTION_TAG = "function tag"
    NAMED_BLOCK = "named block"
    """A fence or an element that bears a tool's name."""


class TextCall(NamedTuple):
    protocol: Protocol
    name: str
    """For a code block, `python` or `bash`."""
    arguments: str
    """For a code block, an object with its `code`."""
    mark: str
    """What a prompt must hold if it teaches this call."""
    closed: bool = True
    end: int = 0
    """Where it ends in the text."""

    @property
    def may_be_for_a_reader(self) -> bool:
        """Its syntax also occurs in answers."""
        return self.protocol in (Protocol.CODE, Protocol.NAMED_BLOCK)


def calls_in(text: str) -> list[TextCall]:
    """Find the calls that a text holds in a well-known syntax, whether or not the prompt taught it."""
    return _plain_calls(text) or _as_one_program([each for each in _blocks(text) if each.protocol is Protocol.CODE])


def taught_calls(text: str, prompt: Callable[[], str]) -> list[TextCall]:
    """Find the calls that a text holds in a syntax that the prompt teaches."""
    if calls := [call for call in _plain_calls(text) if _is_taught(call, prompt())]:
        return calls
    if not (blocks := list(_blocks(text))):
        return []
    said = prompt()
    taught = [each for each in blocks if _is_taught(each, said)]
    taught = [each for each in taught if each.mark in said] or taught
    named = [each for each in taught if each.protocol is Protocol.NAMED_BLOCK]
    program = _as_one_program([each for each in taught if each.protocol is Protocol.CODE])
    return sorted(named + program, key=lambda call: call.end)[:_MOST_CALLS]


def is_an_observation(text: str) -> bool:
    """Tell whether a text opens as a harness opens a call's output, and as a user hardly would."""
    return bool(_OBSERVATION.match(text))


def after_the_reply(text: str, reply: str) -> str:
    """Return what a harness added to a reply with calls, which it may have cut short or written in its own form."""
    _, is_whole, after = text.partition(reply.strip())
    if not is_whole:
        after = text[max((call.end for call in _plain_calls(text)[:1] or _blocks(text)), default=0) :]
    after = _CLOSING.sub("", after).strip()
    return "" if not is_whole and after in reply else after


def _plain_calls(text: str) -> list[TextCall]:
    if "Action" in text and (call := _action(text)):
        return [call]
    return _function_tags(text) or (_json_calls(text) if "{" in text else [])


def _is_taught(call: TextCall, prompt: str) -> bool:
    if call.protocol is Protocol.CODE:
        return (call.mark in prompt or "code block" in prompt) and bool(_TEACHES_CODE.search(prompt))
    if call.protocol is Protocol.REACT:
        return "Action" in prompt and (call.mark in prompt or call.name in prompt)
    if call.protocol is Protocol.NAMED_BLOCK:
        is_shown = call.mark in prompt and "tool" in prompt.lower()
        return is_shown and bool(re.search(_DEFINITION.format(call.name), prompt, re.MULTILINE))
    return call.mark in prompt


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
    value = _object_at(given, 0)[0] if given.startswith("{") else None
    is_closed = bool(after) or value is not None
    name = found[1].lower().replace(" ", "_") if " " in found[1] else found[1]
    arguments = given if value is None else dumps(value)
    return TextCall(Protocol.REACT, name, arguments, found[1], is_closed, opening.end() + len(rest))


def _object_at(text: str, start: int) -> tuple[dict[str, Any] | None, int]:
    """Parse the object at an offset as harnesses do, taking Python literals too. Return it, and where it ends."""
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        end = text.rfind("}") + 1
        value = _literal(text[start:end])
    return value if isinstance(value, dict) else None, end


def _literal(text: str) -> Any:
    if "\\" in text or len(text) > _LONGEST_LITERAL:  # Python warns of an escape that it does not know.
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _json_calls(text: str) -> list[TextCall]:
    found = []
    for opening in islice(_JSON_START.finditer(text), _MOST_CALLS):
        table, end = _object_at(text, opening.end())
        table = table or {}
        name = next((table[key] for key in _NAME_KEYS if isinstance(table.get(key), str)), None)
        key = next((key for key in _ARGUMENT_KEYS if key in table), None)
        if name and key and not _is_an_ending(name):
            found.append(TextCall(Protocol.JSON, name, as_text(table[key]), name, end=end))
    return found


def _enclosed(text: str, start: int, closing: str) -> tuple[str, bool, int]:
    """Return the text up to a closing mark, whether that is there, and the offset after it."""
    at = text.find(closing, start)
    return (text[start:], False, len(text)) if at < 0 else (text[start:at], True, at + len(closing))


def _function_tags(text: str) -> list[TextCall]:
    """Parse `<function=name>` and `<invoke name="name">`, around parameters or around JSON."""
    found: list[TextCall] = []
    at = 0
    while len(found) < _MOST_CALLS and (opening := _FUNCTION.search(text, at)):
        body, closed, at = _enclosed(text, opening.end(), f"</{opening[1]}>")
        arguments = body.strip() if body.lstrip().startswith("{") else dumps(_parameters(body))
        found.append(
            TextCall(
                Protocol.FUNCTION_TAG, opening[2], arguments, opening[0][: opening.end(1) - opening.start()], closed, at
            )
        )
    return [call for call in found if not _is_an_ending(call.name)]


def _parameters(body: str) -> dict[str, str]:
    """Read `<parameter=key>`, `<parameter name="key">` or `<key>`, each around its value."""
    found, at = {}, 0
    while opening := _PARAMETER.search(body, at):
        value, _, at = _enclosed(body, opening.end(), f"</{opening[1] or opening[3]}>")
        found[opening[2] or opening[4]] = value.removeprefix("\n").removesuffix("\n")
    return found


def _blocks(text: str) -> Iterator[TextCall]:
    """Yield each labelled fence and each element, as the call that it would be."""
    at = 0
    for _ in range(_MOST_BLOCKS if "<" in text or "```" in text else 0):
        if (opening := _BLOCK.search(text, at)) is None:
            return
        if label := opening["label"]:
            body, closed, at = _enclosed(text, opening.end() - 1, f"\n{opening['fence']}")
            call = _block(label, (opening["line"] or "").strip(), body[1:], is_a_fence=True)
        else:
            body, closed, end = _enclosed(text, opening.end(), f"</{opening['tag']}>")
            call = _block(opening["tag"], (opening["attributes"] or "").strip(), body, is_a_fence=False)
            if not closed and call and call.protocol is not Protocol.CODE:
                call = None
            at = end if call else opening.end()
        if call:
            yield call._replace(closed=closed, end=at)


def _block(label: str, line: str, body: str, *, is_a_fence: bool) -> TextCall | None:
    """Read one block. `line` is what follows the label, such as a path."""
    mark = f"```{label}" if is_a_fence else f"<{label}"
    language = None if line else _LANGUAGE.fullmatch(label)
    if language and _EDIT.match(body):
        return None
    has_parameters = not is_a_fence and _PARAMETER.match(body.lstrip())
    if language and not has_parameters and (is_a_fence or _CODE_TAG.fullmatch(label)):
        return TextCall(Protocol.CODE, "python" if language[1] else "bash", body.strip(), mark + ">" * (not is_a_fence))
    if _NO_TOOL.fullmatch(label) or _is_an_ending(label):
        return None
    arguments: Mapping[str, object] = (
        _parameters(body) if has_parameters else {"content": body.strip("\n"), "args": line.split()}
    )
    return TextCall(Protocol.NAMED_BLOCK, label, dumps({key: value for key, value in arguments.items() if value}), mark)


def _as_one_program(blocks: list[TextCall]) -> list[TextCall]:
    """Join all code blocks in the first one's language into one call, since harnesses differ in which they run."""
    same = [each for each in blocks if each.name == blocks[0].name]
    return [same[-1]._replace(arguments=dumps({"code": "\n".join(each.arguments for each in same)}))] if same else []
