"""Python imports this at start-up under `harnesstrace run`, `doctor` and `probe`."""

import importlib
import importlib.util
import os
import sys


def _tell_the_doctor(obstacle: str) -> None:
    """Leave a note on a Python that cannot record, in the form of `checkup.ProcessNotes`."""
    folder = os.environ.get("HARNESSTRACE_DOCTOR_FOLDER", "")
    if os.path.isdir(folder):
        import json

        note = {"executable": sys.executable, "python": sys.version.split()[0], "obstacle": obstacle}
        with open(os.path.join(folder, f"{os.getpid()}.json"), "w") as file:
            json.dump({**note, "has_pip": importlib.util.find_spec("pip") is not None}, file)


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    # The environment's own module of this name must still run.
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, ours)
    if importlib.util.find_spec("harnesstrace") is None:
        _tell_the_doctor("not installed")
        if os.environ.pop("HARNESSTRACE_LAUNCHED", None):
            print(f"harnesstrace: not installed for {sys.executable}, so nothing is recorded", file=sys.stderr)
        return
    is_the_program = os.environ.pop("HARNESSTRACE_LAUNCHED", None) is not None
    try:
        importlib.import_module("harnesstrace.capture.setup").instrument_from_outside(is_the_program)
    except Exception as error:
        _tell_the_doctor(type(error).__name__)
        raise
    if "HARNESSTRACE_PROBE_FOLDER" in os.environ:
        importlib.import_module("harnesstrace.probe.stubs.install").install()


_start()
