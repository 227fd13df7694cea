"""Lists that a tracer flattened into attributes such as `prefix.0.a.b`."""

from collections.abc import Callable, Iterable
from typing import Any, Final, TypeVar

from harnesstrace.ingest.coerce import dicts

T = TypeVar("T")
_DEEPEST: Final = 12


def nested(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    tree = unflattened((name[len(prefix) :], value) for name, value in attributes.items() if name.startswith(prefix))
    return dicts([tree[index] for index in _in_order(tree)])


def unflattened(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in pairs:
        *path, last = name.split(".", _DEEPEST)
        node = tree
        for key in path:
            if not isinstance(node.get(key), dict):
                node[key] = {}
            node = node[key]
        node.setdefault(last, value)
    return {key: _listed(value) for key, value in tree.items()}


class Histories:
    """Reads flattened requests. An item that stood at the same place in the last one is not read again."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._last: dict[str, tuple[dict[str, Any], list[Any]]] = {}

    def read(self, attributes: dict[str, Any], read_item: Callable[[dict[str, Any]], T]) -> tuple[list[T], bool]:
        """Return the items, and whether an index is missing among them."""
        prefix, size = self._prefix, len(self._prefix)
        rows: dict[str, dict[str, Any]] = {}
        for name, value in attributes.items():
            if name.startswith(prefix):
                rows.setdefault(name[size:].partition(".")[0], {})[name] = value
        last, found = self._last, {}
        for index in _in_order(rows):
            if index in last and last[index][0] == rows[index]:
                found[index] = last[index]
            else:
                found[index] = rows[index], [read_item(each) for each in nested(rows[index], prefix)]
        self._last = found
        items = [item for _, own in found.values() for item in own]
        return items, max(map(int, found), default=-1) >= len(found)


def _in_order(keys: Iterable[str]) -> list[str]:
    """Return the keys that are indices, in numeric order."""
    return sorted([key for key in keys if key.isdecimal() and len(key) < 10], key=int)


def _listed(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and len(indices := _in_order(node)) == len(node):
        return [_listed(node[key]) for key in indices]
    return {key: _listed(value) for key, value in node.items()}
