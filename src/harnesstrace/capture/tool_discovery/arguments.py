"""Finds a call's arguments among a function's parameters: loose, or as the fields of one dict or object."""

import datetime
import decimal
import enum
import inspect
import uuid
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePath
from types import CodeType, MemberDescriptorType
from typing import Any, Final, NamedTuple

from harnesstrace.capture.functions import fields_of
from harnesstrace.wire.jsontext import loads_or

_SCALARS: Final = (str, int, float, bool)
_PRINTABLE: Final = (PurePath, uuid.UUID, decimal.Decimal, datetime.date, datetime.time)
_RECEIVERS: Final = ("self", "cls")
_ENVELOPES: Final = (
    "arguments",
    "args",
    "input",
    "params",
    "parameters",
    "kwargs",
    "tool_input",
    "tool_args",
    "function",
)
"""The fields in which an object that stands for a whole call keeps its arguments."""
_MOST_FIELDS: Final = 256
"""A larger dict is a cache or an index. To read it at each function's entry would stall the program."""
_MOST_CONVERTED: Final = 1000
"""A longer text is no number, flag or choice in another spelling, so only the space around it may differ."""


class Parameters(NamedTuple):
    """What a function was given."""

    named: dict[str, Any]
    """Its own parameters, without `self`."""
    keywords: dict[str, Any]
    """What went to `**kwargs`."""
    receiver: Any
    """The object or class of a method."""
    rest: tuple[Any, ...] = ()
    """What went to `*args`."""

    @property
    def loose(self) -> dict[str, Any]:
        return self.named | self.keywords if self.keywords else self.named


class Match(NamedTuple):
    arguments: Mapping[str, Any]
    """The call's arguments as the function got them, without a client or a context beside them."""
    is_declared: bool
    """The function's own parameters or model have their names. A dispatcher takes a dict or `**kwargs` instead."""
    is_by_name: bool = True
    """False if only the values are the same, as they are in any function that prints or measures one."""


def parameters_of(code: CodeType, variables: Mapping[str, Any]) -> Parameters:
    count = code.co_argcount + code.co_kwonlyargcount
    names = code.co_varnames[:count]
    named = {name: variables.get(name) for name in names if name not in _RECEIVERS}
    keywords = None
    if code.co_flags & inspect.CO_VARKEYWORDS:
        keywords = variables.get(code.co_varnames[count + bool(code.co_flags & inspect.CO_VARARGS)])
    receiver = variables.get(names[0]) if names and names[0] in _RECEIVERS else None
    rest = variables.get(code.co_varnames[count]) if code.co_flags & inspect.CO_VARARGS else None
    return Parameters(named, keywords if type(keywords) is dict else {}, receiver, rest if type(rest) is tuple else ())


class AskedArguments:
    """The arguments that the model wrote. `fields` are the names in the tool's schema, if that is known.

    `labels` are the call's other texts: its id and its tool's name.
    """

    def __init__(self, raw: str, fields: Collection[str] | None, labels: Collection[str | None] = ()) -> None:
        self.raw, self._fields, self._own_texts = raw, fields, ("", raw, *labels)
        self.value = loads_or(raw.strip() or "{}", raw)
        self.is_empty = type(self.value) is dict and not _has_a_value(self.value)
        """There is no value to follow. In strict mode, a model writes null for each argument that it leaves out."""

    def match(self, given: Parameters) -> Match | None:
        """Find these arguments in what a function was given. Defaults and conversions make no difference."""
        if type(self.value) is not dict:
            return self._match_text(given)
        if self.is_empty:
            # With no value to follow, any other value may be what tells one user's call from another's.
            own = {*(self._fields or ()), *self.value}
            others = (value for name, value in given.loose.items() if name not in own)
            is_anothers = any(type(each) is str and each not in self._own_texts for each in others)
            return None if is_anothers else Match(self.select(given), False)
        for table, is_declared in _tables(given):
            if _covers(self.value, table):
                return Match(self._only_fields(table), is_declared)
        for table in self._enclosed(given):
            if _covers(self.value, table):
                return Match(self._only_fields(table), False)
        by_position = [*given.named.values(), *given.rest]
        if len(by_position) >= len(self.value) and all(map(_covers, self.value.values(), by_position)):
            # Under the function's own names, so that two arguments in each other's place are seen to be.
            names = [*given.named, *list(self.value)[len(given.named) :]][: len(self.value)]
            return Match(dict(zip(names, by_position, strict=False)), False, is_by_name=False)
        return self._match_text(given)

    def _enclosed(self, given: Parameters) -> Iterator[Mapping[str, Any]]:
        """Yield the tables that are still JSON text, or lie inside an object that stands for the whole call."""
        waiting = [*given.loose.values(), *(value for table, _ in _tables(given) for value in _in_envelopes(table))]
        for _ in range(2):  # As in `call.function.arguments`.
            tables = [table for value in waiting if (table := self._as_table(value))]
            yield from tables
            waiting = [value for table in tables for value in _in_envelopes(table)]

    def _as_table(self, value: Any) -> Mapping[str, Any]:
        if type(value) is not str:
            return _fields_of_model(value)
        may_be_them = value.startswith("{") and len(value) <= 2 * len(self.raw) + _MOST_CONVERTED
        return _fields_of_model(loads_or(value)) if may_be_them else {}

    def match_declared(self, given: Parameters) -> Match | None:
        """Find those arguments that the function declares. A harness may keep others, such as a reason, for itself."""
        if type(self.value) is not dict:
            return None
        for table, is_declared in _tables(given):
            names = set(map(_plain, table)) if is_declared else set()
            passed = {name: value for name, value in self.value.items() if _plain(name) in names}
            if _has_a_value(passed) and _covers(passed, table):
                return Match(self._only_fields(table), True)
        return None

    def _match_text(self, given: Parameters) -> Match | None:
        """Find arguments that are passed on as text, or what a harness saved of JSON that does not parse."""
        is_broken_json = type(self.value) is str and self.value.lstrip().startswith("{")
        for table, _ in _tables(given):
            for name, value in table.items():
                if type(value) not in _SCALARS:
                    continue
                if value == self.raw or _covers(self.value, value) or (is_broken_json and f'"{value}' in self.raw):
                    return (
                        Match(self._only_fields(table) or {name: value}, False, is_by_name=False)
                        if value != ""
                        else None
                    )
        return None

    def select(self, given: Parameters) -> Mapping[str, Any]:
        """Return what stands for the arguments, where their values are not the ones that were asked."""
        for table, _ in _tables(given):
            if chosen := self._only_fields(table):
                return chosen
        if self._fields is not None and not self._fields:
            return {}
        return {name: value for name, value in given.loose.items() if type(value) in _SCALARS}

    def _only_fields(self, table: Mapping[str, Any]) -> dict[str, Any]:
        names = [*(self._fields or ()), *(self.value if type(self.value) is dict else ())]
        wanted = {_plain(name): name for name in names}
        return {wanted[key]: value for name, value in table.items() if (key := _plain(name)) in wanted}


def _has_a_value(asked: Any) -> bool:
    if type(asked) is dict:
        return any(map(_has_a_value, asked.values()))
    return asked is not None


def _tables(given: Parameters) -> Iterator[tuple[Mapping[str, Any], bool]]:
    """Yield each place that may hold the arguments, and whether the function declares their names."""
    yield given.loose, not given.keywords
    for value in given.loose.values():
        if _is_a_small_dict(value):
            yield value, False
            if len(value) == 1:  # It may only wrap them, as in `{"input": {...}}`.
                yield from ((inner, False) for inner in list(value.values()) if _is_a_small_dict(inner))
        elif fields := _fields_of_model(value):
            yield fields, True
    if fields := _fields_of_model(given.receiver):
        yield fields, False


def _in_envelopes(table: Mapping[str, Any]) -> list[Any]:
    return [table[name] for name in _ENVELOPES if name in table]


def texts_given(given: Parameters) -> list[str]:
    """Return the texts among a function's parameters, their fields, and the fields of those."""
    values, texts = list(given.loose.values()), []
    for _ in range(3):
        texts += [each for each in values if type(each) is str]
        values = [inner for each in values[:_MOST_FIELDS] for inner in list(_fields_of_model(each).values())]
    return texts


def _is_a_small_dict(value: Any) -> bool:
    return type(value) is dict and len(value) <= _MOST_FIELDS


def _fields_of_model(value: Any) -> Mapping[str, Any]:
    kind = type(value)
    if value is None or kind in _SCALARS or issubclass(kind, type):
        return {}
    if issubclass(kind, dict):
        return dict(dict.items(value)) if dict.__len__(value) <= _MOST_FIELDS else {}
    if issubclass(kind, tuple):
        return dict(zip(vars(kind).get("_fields", ()), tuple.__iter__(value), strict=False))
    if fields := fields_of(value):
        return fields
    return dict(_slots_of(value))


def _slots_of(value: object) -> Iterator[tuple[str, Any]]:
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if type(slot) is MemberDescriptorType:
                try:
                    yield name, slot.__get__(value)
                except AttributeError:  # It is not set.
                    continue


def _plain(name: object) -> str:
    """Spell `filePath`, `file_path` and `from_` as their aliases are spelt."""
    return name.replace("_", "").replace("-", "").lower() if type(name) is str else ""


def _covers(wanted: Any, given: Any) -> bool:
    """Say whether a live value is the JSON value that was asked, or a usual conversion of it."""
    kind = type(given)
    if type(wanted) is dict:
        table = _table_for(wanted, given)
        if wanted and not table:
            return False
        return all(_covers(value, _look_up(table, name)) for name, value in wanted.items())
    if type(wanted) is list:
        return kind in (list, tuple) and len(wanted) == len(given) and all(map(_covers, wanted, given))
    if wanted is None:
        return True  # A default takes its place.
    if issubclass(kind, enum.Enum):
        return _covers(wanted, given._value_)
    if kind in _SCALARS:
        return bool(wanted == given) or _is_respelt(str(wanted), str(given))
    if kind.__module__.startswith(("pathlib", "uuid", "decimal", "datetime")) and issubclass(kind, _PRINTABLE):
        return str(given).replace("T", " ").endswith(str(wanted).removeprefix("./").replace("T", " "))
    return False


def _table_for(wanted: dict[str, Any], given: Any) -> Mapping[str, Any]:
    """Return the fields of a live value, unless it has far more than were asked."""
    if not issubclass(type(given), dict):
        return _fields_of_model(given)
    if dict.__len__(given) > len(wanted) + _MOST_FIELDS:
        return {}
    return given if type(given) is dict else dict(dict.items(given))


def _is_respelt(wanted: str, given: str) -> bool:
    if abs(len(wanted) - len(given)) > _MOST_CONVERTED:
        return False
    if len(wanted) > _MOST_CONVERTED:
        return wanted.strip() == given.strip()
    return wanted.strip().lower() == given.strip().lower()


def _look_up(table: Mapping[str, Any], name: str) -> Any:
    if name in table:
        return table[name]
    plain = _plain(name)
    return next((value for key, value in list(table.items()) if _plain(key) == plain), None)
