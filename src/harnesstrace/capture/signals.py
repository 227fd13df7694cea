"""Empties the export queue before a process ends itself by a signal, which skips `atexit`.

A server catches SIGTERM, shuts down, and then raises it again. We install no handler of our own: that would
change how the agent can be stopped.
"""

import os
import signal
from collections.abc import Iterator

from harnesstrace.capture import session
from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.patch.observer import Call

instrumentation = Instrumentation("signals")
_ENDINGS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")


@instrumentation.around("signal", "raise_signal")
@instrumentation.around("os", "kill")
def _signal(call: Call) -> Iterator[None]:
    *receiver, number = call.args or (None,)
    is_an_ending = any(number == getattr(signal, name, -1) for name in _ENDINGS)
    if (
        is_an_ending
        and receiver in ([], [os.getpid()])
        and signal.getsignal(number) is signal.SIG_DFL
        and session.active
    ):
        session.active.stop_exporting()
    yield None
