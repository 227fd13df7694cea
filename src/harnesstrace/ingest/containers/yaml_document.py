"""A VCR cassette's YAML, as plain data. No tag makes an object, and aliases cannot blow it up.

The data is built straight from the parser's events. PyYAML's own loader recurses, and first builds a tree that
takes about 500 bytes for each value.
"""

import base64
import re
from dataclasses import dataclass
from typing import Any, Final

from harnesstrace.ingest.errors.problems import MAX_NESTING, MAX_RECORD, MIB, ProblemKind, Refusal, TooDeep

MAX_YAML: Final = 64 * MIB
MAX_YAML_VALUES: Final = 4_000_000
"""Keys and values, those that an alias stands for included."""
_CASSETTE: Final = re.compile(rb"^(?:http_)?interactions:", re.MULTILINE)
_TAG: Final = "tag:yaml.org,2002:"
_TYPED: Final = tuple(_TAG + name for name in ("null", "bool", "int", "float"))
_LONGEST_NUMBER: Final = 100
"""Anything longer stays text. YAML has numbers in base 60, which take quadratic time to convert."""
_MERGE: Final = "<<"


def is_cassette(head: bytes) -> bool:
    return head.lstrip()[:1] not in b"{[" and bool(_CASSETTE.search(head, 0, 4096))


def document(text: bytes) -> Any:
    import yaml

    if len(text) > MAX_YAML:
        raise Refusal(f"a cassette is larger than the limit of {MAX_YAML // MIB} MiB", ProblemKind.LIMIT)
    builder = _Builder(getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text))
    try:
        return builder.build()
    except (yaml.YAMLError, ValueError, TypeError, LookupError) as error:
        mark = getattr(error, "problem_mark", None) or builder.mark
        raise Refusal("not valid YAML", ProblemKind.BROKEN, mark and mark.line + 1) from None


@dataclass
class _Collection:
    """A sequence or a mapping that is still being read."""

    items: list[Any]
    """A mapping's keys and values take turns."""
    anchor: str | None
    characters_before: int
    values_before: int


class _Builder:
    def __init__(self, loader: Any) -> None:
        self.mark: Any = None
        """Where the latest event starts."""
        self._loader = loader
        self._open = [_Collection([], None, 0, 0)]
        self._anchored: dict[str, tuple[Any, int, int]] = {}
        """Each anchor's data, with its characters and its values."""
        self._characters = self._values = 0

    def build(self) -> Any:
        while (event := self._loader.get_event()) is not None:
            self.mark, kind = event.start_mark, type(event).__name__
            if kind == "ScalarEvent":
                self._add(self._scalar(event), event.anchor, len(event.value), 1)
            elif kind == "AliasEvent":
                data, characters, values = self._anchored[event.anchor]
                self._add(data, None, characters, values)
            elif kind in ("MappingStartEvent", "SequenceStartEvent"):
                self._open.append(_Collection([], event.anchor, self._characters, self._values))
                if len(self._open) - 1 > MAX_NESTING:
                    raise Refusal(str(TooDeep()), ProblemKind.LIMIT)
            elif kind in ("MappingEndEvent", "SequenceEndEvent"):
                self._close(is_mapping=kind == "MappingEndEvent")
        (data,) = self._open[0].items
        return data

    def _close(self, is_mapping: bool) -> None:
        done = self._open.pop()
        characters, values = self._characters - done.characters_before, self._values - done.values_before
        self._characters, self._values = done.characters_before, done.values_before
        self._add(_mapping(done.items) if is_mapping else done.items, done.anchor, characters, values + 1)

    def _add(self, data: Any, anchor: str | None, characters: int, values: int) -> None:
        self._open[-1].items.append(data)
        if anchor:
            self._anchored[anchor] = data, characters, values
        self._characters += characters
        self._values += values
        if self._characters > MAX_RECORD or self._values > MAX_YAML_VALUES:
            limit = f"the limit of {MAX_YAML_VALUES:,} values or {MAX_RECORD // MIB} MiB"
            raise Refusal(f"its values and aliases expand past {limit}; split the cassette", ProblemKind.LIMIT)

    def _scalar(self, event: Any) -> Any:
        tag, text = event.tag, event.value
        if tag in ("!binary", f"{_TAG}binary"):
            return base64.decodebytes(text.encode())
        if len(text) > _LONGEST_NUMBER:
            return text
        import yaml

        if tag in (None, "!"):
            tag = self._loader.resolve(yaml.ScalarNode, text, event.implicit)
        return self._loader.yaml_constructors[tag](self._loader, yaml.ScalarNode(tag, text)) if tag in _TYPED else text


def _mapping(items: list[Any]) -> dict[Any, Any]:
    """Pair keys with values, and add the entries of the mappings under a merge key."""
    mapping = dict(zip(items[::2], items[1::2], strict=True))
    merged = mapping.get(_MERGE)
    if not isinstance(merged, dict | list):
        return mapping
    del mapping[_MERGE]
    inherited: dict[Any, Any] = {}
    for each in reversed(merged) if isinstance(merged, list) else [merged]:
        inherited.update(each)
    return inherited | mapping
