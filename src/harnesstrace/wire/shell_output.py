"""Separates a command's own output from what a terminal, a shell and the tool put around it."""

import itertools
import re
import shlex
from collections.abc import Iterator
from typing import Final, NamedTuple

_ESCAPE: Final = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_WORD: Final = re.compile(r"\w+")
_PLACEHOLDER: Final = re.compile(r"\[redacted:[^\[\]]*\]")
_PRINTS: Final = re.compile(r"""\b(?:echo|printf) (?:[^'"\n\r;&|<>)}]|'[^']*'|"[^"]*")++""")
_VARIABLE: Final = re.compile(r"\$(?:\?|\w+|\{[^{}]*\}|\([^()]*\))")
_HOLDS_THE_STATUS: Final = re.compile(r"""\b(\w+)="?\$\?""")
_STATUS_IN_A_PROMPT: Final = re.compile(r"exit[ _]?(?:code|status)\W{1,4}(\d{1,3})\b", re.IGNORECASE)
_ECHO_SAMPLE: Final = 20
"""A typed line is known by so many characters. After them, a terminal may have wrapped it."""


class Separated(NamedTuple):
    text: str
    has_ended: bool = False
    """A sentinel after the command, or the next prompt, was read."""
    exit_code: int | None = None


def without_escapes(text: str) -> str:
    """Remove a terminal's escape sequences, such as colours."""
    return _ESCAPE.sub("", text)


def as_displayed(text: str) -> str:
    """Remove a terminal's escape sequences and the carriage returns at the ends of its lines."""
    return "\n".join(line.strip("\r") for line in without_escapes(text).split("\n"))


def without_echo(text: str, typed: str) -> str:
    """Remove the lines that repeat what was typed. The terminal and then the shell may each repeat a line once."""
    lines = text.split("\n")
    squeezed = ["".join(line.split()) for line in lines]
    echoed: set[int] = set()
    for wanted in filter(None, ("".join(line.split()) for line in typed.splitlines())):
        sample = wanted[:_ECHO_SAMPLE]
        found = (at for at, line in enumerate(squeezed) if sample in line and at not in echoed)
        whole = (at for at in found if sample != wanted or squeezed[at].endswith(wanted))
        echoed.update(list(itertools.islice(whole, 2)))
    return "\n".join(line for at, line in enumerate(lines) if at not in echoed)


def before_sentinels(text: str, typed: str, command: str) -> Separated:
    """Keep what lies between the tool's own `echo` and `printf` statements, and read the exit code from those."""
    has_ended, exit_code = False, None
    start = start_of(command, typed) or 0
    end = _after_words(_words(command), typed, start) or start
    for sentinel, at in reversed(list(_sentinels(typed, command))):
        if start <= at < end:
            # The tool has split the command, or else the statement is the command's own and holds a secret.
            text = text if _PLACEHOLDER.search(command) else sentinel.sub("", text)
        elif matches := list(sentinel.finditer(text)):
            last, closes = matches[-1], at >= end
            text = text[: last.start()] if closes else text[last.end() :]
            has_ended = has_ended or closes
            exit_code = int(last[1]) if closes and last.lastindex else exit_code
    return Separated(text, has_ended, exit_code)


def _sentinels(typed: str, command: str) -> Iterator[tuple[re.Pattern[str], int]]:
    """Yield a pattern for each line that the tool prints, with its statement's position. Group 1 is `$?`."""
    statuses, commands_words = {"?", *_HOLDS_THE_STATUS.findall(typed)}, set(_words(command))
    for statement in _PRINTS.finditer(typed):
        if commands_words.issuperset(_WORD.findall(statement[0])):
            continue  # It is the command's own.
        try:
            program, *words = shlex.split(statement[0])
        except ValueError:
            continue
        words = list(itertools.dropwhile(lambda word: word in ("-e", "-n", "--"), words))
        if typed.startswith(">&", statement.end()) and words[-1:] == ["1"]:
            words.pop()
        printed = " ".join(words)
        if program == "printf" and words:
            pieces = re.split("%[sdi]", words[0])
            values = [*words[1 : len(pieces)], *[""] * len(pieces)]
            printed = "".join(piece + value for piece, value in zip(pieces, values, strict=False))
        opens_a_line = printed.startswith("\\n")
        printed = printed.replace("\\n", "\n").strip()
        literals = _VARIABLE.split(printed)
        if not _WORD.search(" ".join(literals)):
            continue  # It has nothing to be known by.
        names = (variable.strip("${}") for variable in _VARIABLE.findall(printed))
        fields = (r"(\d{1,3})" if name in statuses else ".{0,9000}" for name in names)
        pattern = "".join(re.escape(literal) + next(fields, "") for literal in literals)
        yield re.compile("\n?" * opens_a_line + pattern.removeprefix(".{0,9000}") + "\n?"), statement.start()


def before_prompt(text: str, greeting: str) -> Separated:
    """Remove the closing prompt. It is known from the `greeting`, which the shell printed before any command."""
    known, lines = greeting.rstrip().split("\n"), text.rstrip().split("\n")
    waits_in_its_line = not greeting.endswith("\n") and not text.endswith("\n")
    # A prompt may name the directory, so one that waits in its line is known by its last character.
    if not known[-1] or not lines[-1].endswith(known[-1][-1:] if waits_in_its_line else known[-1]):
        return Separated(text)
    openings = {word for line in known for word in line.split()[:1]}
    earlier = itertools.islice(reversed(lines[:-1]), len(known) - 1)
    count = 1 + len(list(itertools.takewhile(lambda line: openings.issuperset(line.split()[:1]), earlier)))
    status = _STATUS_IN_A_PROMPT.search("\n".join(lines[-count:]))
    return Separated("".join(f"{line}\n" for line in lines[:-count]), True, int(status[1]) if status else None)


def start_of(command: str, typed: str) -> int | None:
    """Return where the command begins a statement of the typed text. A tool may have added redirections to it."""
    first_line = next((line for line in command.splitlines() if line.strip() and line.lstrip()[0] != "#"), "")
    if not (words := _words(first_line)):
        return None
    opening = rf"(?:^|[\n\r;&({{]|\beval )[^\w\n\r;&({{]*+{words[0]}\b"
    match = re.search(opening, typed.partition("<<")[0])  # A here document holds no statements.
    return match.start() if match and _after_words(words[1:], typed, match.end()) is not None else None


def _words(command: str) -> list[str]:
    """Return its words, but for its secrets: the command is redacted, and what was typed is not."""
    return _WORD.findall(_PLACEHOLDER.sub(" ", command))


def _after_words(words: list[str], typed: str, at: int) -> int | None:
    """Return where the last of the words ends, if they all stand in the typed text in this order, from `at` on."""
    later = _WORD.finditer(typed, at)
    for word in words:
        if (found := next((each for each in later if each[0] == word), None)) is None:
            return None
        at = found.end()
    return at
