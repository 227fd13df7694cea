"""Puts observers on a library's functions, and takes them off again."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import wrapt

from harnesstrace.capture.errors import guarded, warn_once
from harnesstrace.capture.patch import missing_hooks
from harnesstrace.capture.patch.observer import Call, Observer, observed
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.semconv import HookState

_ABSENT = object()


class Remedy(NamedTuple):
    """The setting that mends a finding, where its cause is a default of the library."""

    criterion: str
    text: str
    message: str = ""
    """A part of the finding's message, where the criterion can fail in other ways too."""
    only_mcp: bool = False


class _Point(NamedTuple):
    target: str
    observer: Observer
    optional: bool
    runs_tools: bool


class Instrumentation:
    """The observers for one library. Name it in the entry-point group `harnesstrace.instrumentations`."""

    def __init__(self, library: str, supports: str = "", remedies: Sequence[Remedy] = ()) -> None:
        self.library, self.supports, self.remedies = library, supports, remedies
        self._points: dict[str, list[_Point]] = {}
        self._attached: dict[str, tuple[int, str, Observer]] = {}
        self._fired: set[tuple[int, str, Observer]] = set()
        self._patched: dict[tuple[int, str, Observer], tuple[Any, str, Any, Any]] = {}
        self._awaited: set[str] = set()
        self._active = False

    @property
    def missing(self) -> list[str]:
        """The hook points that this version of the library does not have, each as `module:target`."""
        return [point for library, point in list(missing_hooks.points) if library == self.library]

    def hook_states(self) -> dict[str, HookState]:
        """Return the state of each hook point, leaving out the optional ones that are not attached."""
        states = {
            f"{module}:{point.target}": HookState.NOT_IMPORTED
            for module, points in self._points.items()
            for point in points
            if not point.optional
        }
        for name, key in list(self._attached.items()):
            states[name] = HookState.FIRED if key in self._fired else HookState.ATTACHED
        return states | dict.fromkeys(self.missing, HookState.MISSING)

    def around(
        self, module: str, *targets: str, optional: bool = False, runs_tools: bool = False
    ) -> Callable[[Observer], Observer]:
        """Observe `Class.method` or `function` of a module, from when that is imported.

        `runs_tools` marks the hook points that see a tool's function run. In a release that lacks one of them, the
        library's tools are found by following the call instead.
        """

        def register(observer: Observer) -> Observer:
            self._points.setdefault(module, []).extend(_Point(each, observer, optional, runs_tools) for each in targets)
            return observer

        return register

    def instrument(self) -> None:
        self._active = True
        for name in self._points:
            if name in sys.modules:
                self._apply(name, sys.modules[name])
                continue
            if missing_hooks.is_absent(name):
                self._note_missing(name, self._points[name])
            if name not in self._awaited:
                self._awaited.add(name)
                wrapt.register_post_import_hook(functools.partial(self._apply, name), name)

    def uninstrument(self) -> None:
        self._active = False
        for owner, name, original, wrapper in reversed(self._patched.values()):
            # Under somebody else's later patch ours must stay, and passes calls through.
            if vars(owner).get(name) is wrapper:
                delattr(owner, name) if original is _ABSENT else setattr(owner, name, original)
        self._patched.clear()
        self._attached.clear()
        self._fired.clear()
        for point in self.missing:
            del missing_hooks.points[self.library, point]

    def patch(self, owner: Any, name: str, observer: Observer) -> None:
        """Observe a method of a class that is only known at run time, once however often this is called."""
        key = (id(owner), name, observer)
        if key in self._patched or not self._active:
            return
        target = inspect.getattr_static(owner, name)

        @functools.wraps(observer)
        def while_patched(call: Call) -> Iterator[Span | None]:
            self._fired.add(key)
            return observer(call) if key in self._patched and self._patched[key][3] is proxy else iter(())

        proxy = _observed_attribute(owner, target, while_patched)
        self._patched[key] = (owner, name, vars(owner).get(name, _ABSENT), proxy)
        setattr(owner, name, proxy)

    @guarded
    def _apply(self, name: str, module: ModuleType) -> None:
        for point in self._points[name] if self._active else ():
            *path, attribute = point.target.split(".")
            try:
                owner = functools.reduce(getattr, path, module)
                self.patch(owner, attribute, point.observer)
            except AttributeError:
                self._note_missing(name, [point])
            else:
                self._attached[f"{name}:{point.target}"] = (id(owner), attribute, point.observer)
                missing_hooks.points.pop((self.library, f"{name}:{point.target}"), None)

    def _note_missing(self, module: str, points: list[_Point]) -> None:
        for point in (each for each in points if not each.optional):
            missing_hooks.points[self.library, f"{module}:{point.target}"] = point.runs_tools
            tested = f" (tested with {self.supports})" if self.supports else ""
            warn_once(
                f"missing hooks of {self.library}",
                f"this version of {self.library} lacks some hook points{tested}, so a part of it is not recorded; "
                "`harnesstrace doctor` says which",
            )


def _observed_attribute(owner: Any, target: Any, observer: Observer) -> Any:
    """Wrap a class's or a module's attribute in one of the same type, so that bound methods stay real ones."""
    if isinstance(target, staticmethod):
        return staticmethod(observed(target.__func__, observer))
    if isinstance(target, classmethod):
        return classmethod(_observed_method(target.__func__, observer))
    return _observed_method(target, observer) if isinstance(owner, type) else observed(target, observer)


def _observed_method(method: Any, observer: Observer) -> Callable[..., Any]:
    def make_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        if not args or args[0] is None:
            return Call(method, None, args, kwargs)
        # Another library's patch may be a descriptor that has to be bound by itself.
        bound = MethodType(method, args[0]) if type(method) is FunctionType else method.__get__(args[0], type(args[0]))
        return Call(bound, args[0], args[1:], kwargs)

    return observed(method, observer, make_call)
