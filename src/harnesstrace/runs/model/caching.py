"""Results that are kept on the steps of a run."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, TypeVar

T = TypeVar("T")
N = TypeVar("N")


class cached_property(Generic[T]):
    """As in `functools`, without the lock that makes that slow in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: object = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


def once(compute: Callable[[N], T]) -> Callable[[N], T]:
    """Cache a function's result on the step that it is given, so that it is freed with the run."""
    key = f"{compute.__module__}.{compute.__name__}"

    @wraps(compute)
    def cached(node: N) -> T:
        known = node.__dict__
        if key not in known:
            known[key] = compute(node)
        return known[key]  # type: ignore[no-any-return]

    return cached
