"""Drafts a preset from a program's first request, for `probe --init`."""

import json
import os
import shutil
from collections.abc import Sequence

from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.scripted_model import DUMMY_KEY
from harnesstrace.probe.scenarios.toolbox import Toolbox
from harnesstrace.wire.providers.servers import server_for


def draft(name: str, words: Sequence[str], first: Request) -> tuple[str, list[str]]:
    """Return the preset's text, and what is left to fill in."""
    # A preset's program starts in an empty workspace.
    arguments = [os.path.abspath(word) if os.path.exists(word) else word for word in words[1:]]
    asked = [
        at for at, word in enumerate(words[1:]) if " " in word and any(word in each for each in first.texts("user"))
    ]
    for at in asked[-1:]:
        arguments[at] = "{task}"
    variables = server_for(first).variables
    program = words[0] if os.sep not in words[0] else os.path.abspath(shutil.which(words[0]) or words[0])
    lines = [
        "version = 1",
        f"name = {_written(name)}",
        f"program = {_written(program)}",
        f"command = {_written(arguments)}",
        f"env = {_written({key: value.replace('{key}', DUMMY_KEY) for key, value in variables.items()})}",
    ]
    left = [] if asked else ["put {task} in `command` where the program takes its task"]
    if shell := Toolbox(first.tools, safe=list(first.tools)).shell_use():
        lines.append(f"shell = {_written({'tool': shell.tool, 'arguments': shell.arguments})}")
        left.append(f"check that {shell.tool} is its shell: the probe will really run harmless commands through it")
    else:
        left.append(f"name its shell in `shell`, if it has one. It offers: {', '.join(first.tools) or 'no tools'}")
    left.append("give `answer` if it prints more than the answer, and `files` if it needs settings in its home")
    return "".join(f"{line}\n" for line in lines), left


def _written(value: object) -> str:
    """Write a value as inline TOML, whose strings, numbers and truth values are JSON's."""
    if isinstance(value, dict):
        fields = (f"{_written(key)} = {_written(each)}" for key, each in value.items() if each is not None)
        return f"{{ {', '.join(fields)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
