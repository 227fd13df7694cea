"""The pytest plugin: each test is a run, and its result is the outcome. It does nothing unless asked for."""

from collections.abc import Generator

import pytest

_LEVELS = ("high", "medium", "low")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("harnesstrace")
    group.addoption(
        "--harnesstrace", action="store_true", help="record each test as a run, with its result as the outcome"
    )
    group.addoption(
        "--harnesstrace-fail-on",
        choices=_LEVELS,
        help="also fail a test on a harness finding this severe or worse, or if no model call was seen",
    )
    group.addoption("--harnesstrace-update", action="store_true", help="let check_snapshot() write its snapshot")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("harnesstrace_update"):
        from harnesstrace.probe.snapshot_test import UPDATE_VARIABLE

        patch = pytest.MonkeyPatch()
        patch.setenv(UPDATE_VARIABLE, "1")
        config.add_cleanup(patch.undo)
    config.addinivalue_line("markers", "harnesstrace(fail_on=None, **labels): record this test as a run")
    if config.getoption("harnesstrace") or config.getoption("harnesstrace_fail_on"):
        from harnesstrace.capture.setup import instrument_from_outside

        instrument_from_outside()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    marker = item.get_closest_marker("harnesstrace")
    labels = dict(marker.kwargs) if marker else {}
    fail_on = labels.pop("fail_on", item.config.getoption("harnesstrace_fail_on"))
    if not (marker or fail_on or item.config.getoption("harnesstrace")):
        return (yield)
    if fail_on not in (None, *_LEVELS):
        pytest.fail(f"harnesstrace: fail_on is {fail_on!r}; use one of {', '.join(_LEVELS)}", pytrace=False)
    from harnesstrace.analysis.test_run import TestRun

    with TestRun(item.name, {"task": item.nodeid, **labels}, keep=fail_on is not None) as run:
        try:
            yield
        except (pytest.skip.Exception, pytest.xfail.Exception):
            raise
        except (Exception, pytest.fail.Exception):
            run.success = False
            raise
        run.success = True
    if fail_on and (objection := run.objection(fail_on)):
        pytest.fail(objection, pytrace=False)
    return None
