"""The one place where our own errors are caught."""

import functools
import logging
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

STRICT = "HARNESSTRACE_STRICT"
"""Set to 1, our errors are raised, as the tests want them."""

log = logging.getLogger("harnesstrace")
_warned: set[str] = set()


def warn_once(key: str, message: str) -> None:
    if key not in _warned:
        _warned.add(key)
        log.warning("harnesstrace: %s", message)


def contain(error: Exception, where: str) -> None:
    if os.environ.get(STRICT) == "1":
        raise error
    # An exception's message may quote the agent's data, so it is only for those who ask for debug output.
    warn_once(where, f"recording failed in {where} ({type(error).__name__}); the agent is not affected")
    log.debug("harnesstrace: error in %s", where, exc_info=error)


def attempt(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T | None:
    """Call it now. None if it failed."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        contain(error, getattr(function, "__qualname__", "a callback"))
        return None


def guarded(function: Callable[P, T]) -> Callable[P, T | None]:
    """Each call of it is an `attempt`."""

    @functools.wraps(function)
    def safe(*args: P.args, **kwargs: P.kwargs) -> T | None:
        return attempt(function, *args, **kwargs)

    return safe
