"""Reversible hooks around another program's functions, which any release of it may change.

A hook's own signature says what it expects, so there is no list to keep in step. A function that does
not fit is left alone. A hook that fails later steps aside for that call. Either way the admins are told.
"""

import functools
import inspect
import pkgutil
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from inspect import Parameter
from typing import Any

from ..common.problems import Problems, log
from ..common.text import Text

# Called with the original function, then that function's own arguments.
Hook = Callable[..., Any]

# What code raises when it meets an object of another shape than it was written for.
_MISFITS = (AttributeError, ImportError, LookupError, TypeError, ValueError)
# Marks the original's own errors, which every hook on their way lets through.
_THEIRS = "botweir_from_original"
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)

_BROKEN = Text(
    "{cause}, so {loss}. The rest of botweir works. Update botweir, or go back to an earlier {program}.",
    "{cause}，因此{loss}。botweir 的其余功能不受影响。请更新 botweir，或换回较早的 {program} 版本。",
)
_GONE = Text("This {program} has no {name}", "当前 {program} 中找不到 {name}")
_CHANGED = Text("This {program} has changed {name}", "当前 {program} 改动了 {name}")
_FAILED = Text(
    "botweir failed at {name} in this {program} (the log has the cause)",
    "botweir 在当前 {program} 的 {name} 处出错（原因见日志）",
)


class Wrappers:
    def __init__(self, program: str, problems: Problems) -> None:
        self._program = program
        self._problems = problems
        self._undoings: list[Callable[[], None]] = []
        self._logged: set[str] = set()
        self.is_live = True

    def wrap(self, owner: str | type, name: str, hook: Hook, loss: Text) -> bool:
        """Wrap a function of a class or module. If the hook does not fit it, tell of the `loss`."""
        if not self.is_live:
            return False  # asked by a hook that was still running when the rest were undone
        path = f"{getattr(owner, '__name__', owner)}.{name}"
        try:
            target = pkgutil.resolve_name(owner) if isinstance(owner, str) else owner
            original = getattr(target, name)
        except (ImportError, AttributeError):
            self.report_missing(path, loss)
            return False
        is_static = isinstance(inspect.getattr_static(target, name, None), staticmethod | classmethod)
        if is_static or not (_is_same_kind(original, hook, target) and _takes_the_same(original, hook)):
            self._report(_CHANGED, path, loss)
            return False
        inherited = name not in vars(target)
        wrapper = self._wrapper(original, hook, functools.partial(self._excuse, path, loss))
        setattr(target, name, wrapper)

        def undo() -> None:
            if vars(target).get(name) is not wrapper:
                return  # another plugin has wrapped ours, which now passes everything through
            if inherited:
                delattr(target, name)
            else:
                setattr(target, name, original)

        self._undoings.append(undo)
        return True

    def undo(self) -> None:
        self.is_live = False
        while self._undoings:
            self._undoings.pop()()

    @contextmanager
    def attempt(self, name: str, loss: Text) -> Iterator[None]:
        """If the block meets something of a changed shape, tell of the `loss` and go on after it."""
        try:
            yield
        except _MISFITS as error:
            self._excuse(name, loss, error)

    def _excuse(self, name: str, loss: Text, error: Exception) -> None:
        """Tell of a hook's own error. Any other is raised again."""
        if hasattr(error, _THEIRS) or not self.is_live:
            raise error
        if name not in self._logged:
            self._logged.add(name)
            log.error("botweir failed at %s", name, exc_info=error)
        self._report(_FAILED, name, loss)

    def report_missing(self, name: str, loss: Text) -> None:
        self._report(_GONE, name, loss)

    def _report(self, cause: Text, name: str, loss: Text) -> None:
        program = self._program
        cause = cause.format(program=program, name=name.rpartition(":")[2])
        text = _BROKEN.format(cause=cause, loss=loss, program=program)
        self._problems.report(f"{program.lower()}:{name}", text, urgent=True)

    def _wrapper(self, original: Hook, hook: Hook, excuse: Hook) -> Hook:
        run = _RUNS[_kind(hook)]
        if not _takes_all(hook):
            hook = _passing_on_the_rest(hook)

        # Not async: a call made just before an update and begun just after would pass both hooks by.
        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            return run(original, hook, excuse, args, kwargs) if self.is_live else original(*args, **kwargs)

        if sys.version_info >= (3, 12) and inspect.iscoroutinefunction(original):
            inspect.markcoroutinefunction(call)
        return call


def _kind(function: Hook) -> str:
    if inspect.isasyncgenfunction(function):
        return "stream"
    return "coroutine" if inspect.iscoroutinefunction(function) else "plain"


def _is_same_kind(original: Hook, hook: Hook, owner: Any) -> bool:
    if not callable(original):
        return False
    inner = inspect.unwrap(original)
    if _kind(hook) in ("plain", _kind(original), _kind(inner)):
        return True
    # Another plugin's wrapper may be a plain function that hands on whatever it wraps.
    home = getattr(owner, "__module__", owner.__name__).partition(".")[0]
    return _kind(inner) == "plain" and str(getattr(inner, "__module__", "")).partition(".")[0] != home


def _parameters(hook: Hook) -> list[Parameter]:
    return list(inspect.signature(hook).parameters.values())[1:]


def _takes_the_same(original: Hook, hook: Hook) -> bool:
    """Parameters may be added or renamed. Those that the hook names may not go or move."""
    signature = inspect.signature(original)
    needed = [parameter for parameter in _parameters(hook) if parameter.default is Parameter.empty]
    in_order = [parameter.name for parameter in needed if parameter.kind in _POSITIONAL]
    by_name = [parameter.name for parameter in needed if parameter.kind == Parameter.KEYWORD_ONLY]
    try:
        signature.bind_partial(*in_order, **dict.fromkeys(by_name))
    except TypeError:
        return False
    theirs = list(signature.parameters)
    return all(theirs.index(name) == at for at, name in enumerate(in_order) if at and name in theirs)


def _takes_all(hook: Hook) -> bool:
    return {Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD} <= {p.kind for p in _parameters(hook)}


def _passing_on_the_rest(hook: Hook) -> Hook:
    """Arguments that the hook does not know go past it, to the original."""
    parameters = _parameters(hook)
    kinds, names = [p.kind for p in parameters], {p.name for p in parameters}
    count = sys.maxsize if Parameter.VAR_POSITIONAL in kinds else sum(kind in _POSITIONAL for kind in kinds)
    takes_any_name = Parameter.VAR_KEYWORD in kinds

    def call(original: Hook, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) <= count and (takes_any_name or names.issuperset(kwargs)):
            return hook(original, *args, **kwargs)
        unknown = {} if takes_any_name else {key: kwargs.pop(key) for key in kwargs.keys() - names}
        rest = args[count:]
        return hook(lambda *a, **k: original(*a, *rest, **k, **unknown), *args[:count], **kwargs)

    return call


# Each of these runs a hook. If it fails, the original's answer stands, and is asked for only once.
# Some run for every task and every line of the log, so they do without context managers.


def _run_plain(original: Hook, hook: Hook, excuse: Hook, args: Any, kwargs: Any) -> Any:
    answers = []

    def watched(*args: Any, **kwargs: Any) -> Any:
        try:
            answers.append(original(*args, **kwargs))
        except _MISFITS as error:
            setattr(error, _THEIRS, True)
            raise
        return answers[-1]

    try:
        return hook(watched, *args, **kwargs)
    except _MISFITS as error:
        excuse(error)
    return answers[-1] if answers else watched(*args, **kwargs)


async def _run_coroutine(original: Hook, hook: Hook, excuse: Hook, args: Any, kwargs: Any) -> Any:
    answers: list[Any] = []
    errors: list[Exception] = []

    async def watched(*args: Any, **kwargs: Any) -> Any:
        try:
            answers.append(await original(*args, **kwargs))
        except Exception as error:
            if isinstance(error, _MISFITS):
                setattr(error, _THEIRS, True)
            errors.append(error)
            raise
        return answers[-1]

    try:
        return await hook(watched, *args, **kwargs)
    except _MISFITS as error:
        excuse(error)
    if errors and not answers:
        raise errors[-1]
    return answers[-1] if answers else await watched(*args, **kwargs)


async def _run_stream(original: Hook, hook: Hook, excuse: Hook, args: Any, kwargs: Any) -> AsyncIterator[Any]:
    streams: list[Any] = []  # closed here and not by the hook, so that one can outlive it
    unsent: list[Any] = []

    async def watched(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        try:
            streams.append(original(*args, **kwargs))
            async for item in streams[-1]:
                unsent[:] = [item]
                yield item
        except _MISFITS as error:
            setattr(error, _THEIRS, True)
            raise

    try:
        try:
            async with aclosing(hook(watched, *args, **kwargs)) as items:
                async for item in items:
                    unsent.clear()
                    yield item
            return
        except _MISFITS as error:
            excuse(error)
        for item in unsent:
            yield item
        streams[:] = streams or [original(*args, **kwargs)]
        async for item in streams[-1]:
            yield item
    except _MISFITS as error:
        setattr(error, _THEIRS, True)
        raise
    finally:
        for stream in streams:
            await stream.aclose()


_RUNS: dict[str, Hook] = {"plain": _run_plain, "coroutine": _run_coroutine, "stream": _run_stream}
