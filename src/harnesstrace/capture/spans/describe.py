"""A Python value -> text, without running the value's own code: a `repr` may query a database or raise."""

import dataclasses
import datetime
import decimal
import enum
import inspect
import types
import uuid
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from msgspec import Raw

from harnesstrace.capture.errors import raise_if_injected
from harnesstrace.semconv import ValueType
from harnesstrace.wire.jsontext import dumps, encodable
from harnesstrace.wire.messages import Message, Part

MAX_DEPTH = 40
MAX_NODES = 1_000_000
_SLICE = 100
"""Items of a long list. The copy of so few is gone before it can set off the garbage collector."""
_BULK = 200_000
_NODE = 40
"""An item of a container costs as much as so many characters."""
_CONTAINERS = (list, tuple, set, frozenset)
_PRINTABLE = (PurePath, uuid.UUID, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta)


def describe(value: Any) -> tuple[str, ValueType]:
    kind = type(value)
    if kind is str:
        return value, ValueType.TEXT
    if value is None:
        return "", ValueType.NONE
    if issubclass(kind, bytes | bytearray):
        return str(value, "utf-8", "replace"), ValueType.BYTES
    walk = _Walk()
    plain = walk.plain(value, 0)
    if isinstance(plain, str):
        return plain, ValueType.TEXT if walk.exact else ValueType.OBJECT
    return dumps(plain), ValueType.JSON if walk.exact else ValueType.OBJECT


def is_bulky(value: Any) -> bool:
    """Say whether the value would take some milliseconds to record. Only as much is read as that needs."""
    room, waiting = _BULK, [value]
    while waiting and room > 0:
        item = waiting.pop()
        kind = type(item)
        if kind is str or kind is bytes:
            room -= len(item)
        elif kind is list or kind is tuple or kind is dict:
            room -= _NODE * len(item)
            waiting += () if room <= 0 else item.values() if kind is dict else item
        elif kind is Message or kind is Part:
            waiting.append(item.parts if kind is Message else item.content)
        elif hasattr(kind, "__pydantic_fields__") or hasattr(kind, "__dataclass_fields__"):
            room -= _NODE
            waiting.append(getattr(item, "__dict__", None))
    return room <= 0


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception as failure:
        raise_if_injected(failure)
        return ""


def _iterates_by_itself(kind: Any) -> bool:
    """Say whether it is a container with its own `__iter__`. Such a one may be lazy, and reading would use it up."""
    return issubclass(kind, _CONTAINERS) and not any(kind.__iter__ is each.__iter__ for each in _CONTAINERS)


def _stored(value: Any, name: str) -> Any:
    """Return a field's stored value, without running a descriptor, which may query a database."""
    fields = getattr(value, "__dict__", {})
    found = fields[name] if name in fields else inspect.getattr_static(value, name)
    return found.__get__(value) if type(found) is types.MemberDescriptorType else found


class _Walk:
    def __init__(self) -> None:
        self.exact = True
        self._open: set[int] = set()
        self._nodes = 0

    def plain(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if value is None or kind is bool or kind is float or (kind is int and value.bit_length() < 1000):
            return value
        if issubclass(kind, enum.Enum):
            self.exact = False
            return self.plain(value._value_, depth + 1)
        if issubclass(kind, str):
            return encodable(str.__str__(value))
        if depth > MAX_DEPTH or self._nodes > MAX_NODES or id(value) in self._open:
            return self._unseen(kind)
        self._open.add(id(value))
        try:
            return self._compound(value, kind, depth + 1)
        except Exception as error:  # Such as a container that another thread is changing.
            raise_if_injected(error)
            return self._unseen(kind)
        finally:
            self._open.discard(id(value))

    def _compound(self, value: Any, kind: type, depth: int) -> Any:
        if issubclass(kind, dict):
            return self._table(dict.items(value), depth)
        if kind is not list and _iterates_by_itself(kind):
            return self._unseen(kind)
        if issubclass(kind, (list, tuple)):
            return self._list(value, depth) if len(value) <= _SLICE else self._long_list(list(value), depth)
        self.exact = False
        if issubclass(kind, set | frozenset):
            return self._counted(sorted((self.plain(item, depth) for item in value), key=dumps))
        if issubclass(kind, _PRINTABLE):
            return str(value)
        if issubclass(kind, float):
            return float.__float__(value)
        declared = getattr(kind, "__pydantic_fields__", {})
        hidden = {name for name, field in declared.items() if field.exclude or not field.repr}
        if dataclasses.is_dataclass(kind):
            return self._table(
                ((f.name, _stored(value, f.name)) for f in dataclasses.fields(kind) if f.repr and f.name not in hidden),
                depth,
            )
        if hasattr(kind, "__pydantic_fields__"):
            return self._table(
                (each for each in vars(value).items() if each[0] in declared and each[0] not in hidden), depth
            )
        return self._unseen(kind)

    def _list(self, items: Iterable[Any], depth: int) -> Any:
        return self._counted([item if type(item) is str else self.plain(item, depth) for item in items])

    def _long_list(self, items: list[Any], depth: int) -> Raw:
        """Encode a long list in slices, so that it is never copied whole and other threads get their turn."""
        slices = (self._list(items[at : at + _SLICE], depth) for at in range(0, len(items), _SLICE))
        return Raw(f"[{','.join([dumps(each)[1:-1] for each in slices])}]")

    def _table(self, items: Iterable[tuple[Any, Any]], depth: int) -> Any:
        table = {}
        for key, item in items:
            name = key if type(key) is str else str(self.plain(key, depth))
            table[name] = item if type(item) is str else self.plain(item, depth)
        return self._counted(table)

    def _counted(self, container: Any) -> Any:
        self._nodes += len(container)
        return container

    def _unseen(self, kind: type) -> str:
        self.exact = False
        return f"<{kind.__name__} object>"
