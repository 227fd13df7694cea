"""An exception that the program raises into running code, such as a job's time limit, is never taken for ours."""

import ctypes
import functools
import signal
import threading

import pytest

import harnesstrace
from harnesstrace.capture import session
from harnesstrace.capture.sinks import journal


class TimeLimit(Exception):
    pass


def plain(error, _number, _frame):
    raise error


def takes_itself_off(error, *arguments):
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)
    raise error


class Penalty:
    def __init__(self, error):
        self.error = error

    def __call__(self, _number, frame):
        raise self.error


HANDLERS = [
    lambda error: functools.partial(plain, error),
    lambda error: functools.partial(takes_itself_off, error),
    Penalty,
]


@pytest.fixture(autouse=True)
def _as_in_production(monkeypatch):
    monkeypatch.delenv("HARNESSTRACE_STRICT")
    harnesstrace.instrument()
    yield
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)


def job(strike, where, monkeypatch):
    """Run a tool, and strike once while its result is redacted or written."""

    def read():
        owner, name = (session.active.redactor, "redact") if where == "redactor" else (journal.os, "write")
        real = getattr(owner, name)

        def struck(*arguments):
            monkeypatch.setattr(owner, name, real)
            strike()
            return real(*arguments)

        monkeypatch.setattr(owner, name, struck)
        return "the log"

    with harnesstrace.run("job"):
        return harnesstrace.tool(read)()


@pytest.mark.parametrize("where", ["redactor", "journal"])
@pytest.mark.parametrize("error", [TimeLimit("30 s"), TimeoutError("30 s"), ValueError()], ids=repr)
@pytest.mark.parametrize("handler", HANDLERS, ids=["function", "taken off", "object"])
def test_an_exception_from_a_signal_handler_reaches_the_job(handler, error, where, monkeypatch):
    signal.signal(signal.SIGUSR1, handler(error))
    with pytest.raises(type(error)):
        job(lambda: signal.raise_signal(signal.SIGUSR1), where, monkeypatch)


def test_an_exception_from_another_thread_reaches_the_job(monkeypatch):
    def strike():
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(threading.get_ident()), ctypes.py_object(TimeLimit))

    with pytest.raises(TimeLimit):
        job(strike, "redactor", monkeypatch)


@pytest.mark.parametrize("error", [TimeLimit(), KeyError("x")], ids=repr)
def test_an_error_of_our_own_still_does_not(error, monkeypatch):
    def strike():
        raise error

    assert job(strike, "redactor", monkeypatch) == "the log"
