"""Where a line stands among its function's loops, read from the source."""

import ast
import inspect
import linecache
from collections.abc import Iterator
from functools import lru_cache
from tokenize import TokenError
from types import CodeType, FrameType
from typing import NamedTuple

_Loop = ast.For | ast.AsyncFor | ast.While
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_OWN_SCOPE = (_Function, ast.Lambda, ast.ClassDef, ast.comprehension)
_TAKING = ("get", "get_nowait", "pop", "popleft", "popitem", "receive")


class SourceLine(NamedTuple):
    loops: frozenset[int] = frozenset()  # the first lines of those around it
    is_serving: bool = False  # one of them has no set end, so it may do one job after another
    takes_jobs: bool = False  # surely so: it takes them from a queue
    leftovers: frozenset[str] = frozenset()  # variables last set by a loop that is over, or an earlier round


def place_of(frame: FrameType) -> SourceLine:
    return _place(frame.f_code, frame.f_lineno)


@lru_cache(maxsize=8192)
def _place(code: CodeType, line: int) -> SourceLine:
    nodes = _nodes(code)
    loops = [node for node in nodes if isinstance(node, _Loop)]
    around = [loop for loop in loops if _has(loop, line)]
    is_left: dict[str, bool] = {}
    stores = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    set_at: dict[str, int] = {}
    for store in sorted(stores, key=lambda node: node.lineno):
        name, within = store.id, [loop for loop in loops if _has(loop, store.lineno)]
        if store.lineno < line:
            set_at[name], is_left[name] = store.lineno, any(loop not in around for loop in within)
        elif any(loop in around and not _has(loop, set_at.get(name, 0)) for loop in within):
            is_left[name] = True
    takes_jobs = any(map(_takes_jobs, around))
    return SourceLine(
        frozenset(loop.lineno for loop in around),
        takes_jobs or any(map(_is_open, around)),
        takes_jobs,
        frozenset(filter(is_left.get, is_left)),
    )


def _has(loop: _Loop, line: int) -> bool:
    return loop.lineno <= line <= (loop.body[-1].end_lineno or 0)


def _is_open(loop: _Loop) -> bool:
    """A `while`, unless it counts tries."""
    test = getattr(loop, "test", None)
    return bool(test) and not (isinstance(test, ast.Compare) and isinstance(test.left, ast.Name))


def _takes_jobs(loop: _Loop) -> bool:
    """A queue is asked with no key, as a dict never is."""
    return isinstance(loop, ast.While) and any(
        isinstance(node, ast.Call)
        and getattr(node.func, "attr", "") in _TAKING
        and [getattr(argument, "value", None) for argument in node.args] in ([], [0])
        for node in _own(loop)
    )


@lru_cache(maxsize=32)
def _nodes(code: CodeType) -> list[ast.AST]:
    linecache.checkcache(code.co_filename)  # the plugin may have been updated
    first = code.co_firstlineno
    try:
        # Not `inspect.getsource`, which first looks through every module and holds the loop up.
        source = "".join(inspect.getblock(linecache.getlines(code.co_filename)[first - 1 :]))
        # A method is indented, so it needs a block around it.
        tree = ast.parse(f"if 1:\n{source}" if source[:1].isspace() else f"\n{source}")
    except (SyntaxError, TokenError):
        return []
    for node in ast.walk(ast.increment_lineno(tree, first - 2)):
        if isinstance(node, _Function) and node.name == code.co_name:
            return list(_own(node))
    return []


def _own(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _OWN_SCOPE):
            yield child
            yield from _own(child)
