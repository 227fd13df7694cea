"""Lists the product's regular expressions, each with the way that it is called."""

import ast
import importlib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from re import _compiler, _parser
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
_ANCHORED = ("match", "fullmatch")
_SCANNING = ("search", "sub", "subn", "split", "findall", "finditer")


class Use(NamedTuple):
    place: str
    pattern: re.Pattern
    method: str
    """`match`, `fullmatch`, or `search` for every method that tries each position."""

    @property
    def text(self) -> str:
        source = self.pattern.pattern
        return source if isinstance(source, str) else source.decode("latin-1")


def uses() -> list[Use]:
    """Return the uses in the source, the wording and the presets. Redaction has checks of its own."""
    files = [path for folder in ("src", "instrumentations") for path in sorted((ROOT / folder).rglob("*.py"))]
    sources = {path: path.read_text() for path in files if "redaction" not in path.relative_to(ROOT).parts}
    everything = "\n".join(sources.values())
    found = [
        use for path, text in sources.items() if "import re\n" in text for use in _in_module(path, text, everything)
    ]
    return [*found, *_in_wording(everything), *_in_presets()]


def _methods(expression: str, source: str) -> set[str]:
    """Return how the source calls this expression. One that is only passed around counts as searched."""
    called = re.findall(rf"(?<!\w){re.escape(expression)}(?:\[\w+\])?\.({'|'.join(_ANCHORED + _SCANNING)})\b", source)
    return {each if each in _ANCHORED else "search" for each in called} or {"search"}


def _in_module(path: Path, source: str, everything: str) -> Iterator[Use]:
    relative = path.relative_to(ROOT)
    names = vars(importlib.import_module(".".join(relative.with_suffix("").parts[1:]).removesuffix(".__init__")))
    for statement in ast.parse(source).body:
        target = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
        for call in ast.walk(statement):
            if not _is_a_call_of_re(call):
                continue
            if call.func.attr != "compile":
                methods = {call.func.attr if call.func.attr in _ANCHORED else "search"}
            elif isinstance(target, ast.Name):
                methods = _methods(target.id, source if target.id.startswith("_") else everything)
            else:
                methods = {"search"}
            flags = 0
            for name in re.findall(r"\bre\.([A-Z]+)\b", ast.unparse(call)):
                flags |= getattr(re, name)
            for text in _values(call.args[0], names):
                yield from (Use(f"{relative}:{call.lineno}", re.compile(text, flags), each) for each in sorted(methods))


def _is_a_call_of_re(node: ast.AST) -> bool:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    return getattr(node.func.value, "id", "") == "re" and node.func.attr in ("compile", *_ANCHORED, *_SCANNING)


def _values(node: ast.expr, names: dict) -> list:
    """Return the texts that an expression may have. A word stands for what is only known at run time."""
    if isinstance(node, ast.IfExp):
        return _values(node.body, names) + _values(node.orelse, names)
    if isinstance(node, ast.JoinedStr):
        pieces = (each.value if isinstance(each, ast.FormattedValue) else each for each in node.values)
        return ["".join(str(_values(each, names)[0]) for each in pieces)]
    try:
        return [eval(ast.unparse(node), names)]
    except NameError:
        return ["word"]


def _in_wording(everything: str) -> Iterator[Use]:
    tables = tomllib.loads((ROOT / "src/harnesstrace/align/notices/wording.toml").read_text())
    for table in ("notices", "phrases"):
        for name, choices in tables[table].items():
            methods = _methods(f'phrase("{name}")', everything) if table == "phrases" else {"search"}
            for choice in choices:
                yield from (Use(f"wording.toml:{name}", re.compile(choice, re.I), each) for each in sorted(methods))


def _in_presets() -> Iterator[Use]:
    for path in sorted((ROOT / "src/harnesstrace/probe/targets/presets").glob("*.toml")):
        preset = tomllib.loads(path.read_text())
        for name in ("answer", "failed"):
            if name in preset:
                yield Use(f"{path.name}:{name}", re.compile(preset[name]), "search")


def characters(node, alphabet: str) -> list[str]:
    """Return the characters of the alphabet that a one-character node matches."""
    matcher = _compiler.compile(_parser.SubPattern(_parser.State(), [node]), re.UNICODE)
    return [each for each in alphabet if matcher.match(each)]


def children(node) -> list:
    """Return the sequences inside a node."""
    kind, value = str(node[0]), node[1]
    if kind == "BRANCH":
        return value[1]
    if kind == "ATOMIC_GROUP":
        return [value]
    return [value[-1]] if kind == "SUBPATTERN" or kind.endswith("_REPEAT") or kind.startswith("ASSERT") else []
