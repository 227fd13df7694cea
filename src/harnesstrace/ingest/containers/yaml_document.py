"""A VCR cassette's YAML, as plain data. No tag makes an object, and aliases cannot blow it up."""

import re
from typing import Any, Final

from harnesstrace.ingest.problems import MAX_NESTING, MAX_RECORD, MIB, ProblemKind, Refusal, TooDeep

MAX_YAML: Final = 64 * MIB
_CASSETTE: Final = re.compile(rb"^(?:http_)?interactions:", re.MULTILINE)
_BYTES_PER_NODE: Final = 16


def is_cassette(head: bytes) -> bool:
    return head.lstrip()[:1] not in b"{[" and bool(_CASSETTE.search(head, 0, 4096))


def document(text: bytes) -> Any:
    import yaml

    if len(text) > MAX_YAML:
        raise Refusal(f"a cassette is larger than the limit of {MAX_YAML // MIB} MiB", ProblemKind.LIMIT)
    loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    loader.add_multi_constructor("", _untagged)
    loader.add_constructor("tag:yaml.org,2002:timestamp", loader.construct_scalar)
    try:
        _check_size(yaml.parse(text, loader))
        return yaml.load(text, loader)
    except (yaml.YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Refusal("not valid YAML", ProblemKind.BROKEN, mark and mark.line + 1) from None


def _untagged(loader: Any, tag: str, node: Any) -> Any:
    if node.id == "scalar":
        return loader.construct_yaml_binary(node) if tag == "!binary" else node.value
    return loader.construct_sequence(node, True) if node.id == "sequence" else loader.construct_mapping(node, True)


def _check_size(events: Any) -> None:
    """Before the parser recurses."""
    size = 0
    opened: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in events:
        kind = type(event).__name__
        if kind == "ScalarEvent":
            anchored[event.anchor] = len(event.value) + _BYTES_PER_NODE
            size += anchored[event.anchor]
        elif kind == "AliasEvent":
            size += anchored.get(event.anchor, MAX_RECORD)  # One that is still open holds itself.
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            anchored.pop(event.anchor, None)
            opened.append((event.anchor, size))
            size += _BYTES_PER_NODE
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            anchor, before = opened.pop()
            anchored[anchor] = size - before
        if len(opened) > MAX_NESTING:
            raise Refusal(str(TooDeep()), ProblemKind.LIMIT)
        if size > MAX_RECORD:
            raise Refusal(f"its aliases expand past the limit of {MAX_RECORD // MIB} MiB", ProblemKind.LIMIT)
