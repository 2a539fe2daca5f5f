"""Which plugin put what into an agent's prompt.

AstrBot hands the request to each plugin's hook in turn, so the difference between two looks at it is
one plugin's work.
"""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from ...common.text import Text
from ...llm.cache import shared_start
from ...llm.request import Addition
from ...llm.size import size_of, take_apart
from . import payloads, turns
from .patches import Hook, Patches
from .traces import plugin_of

_STAGE = "astrbot.core.pipeline.process_stage.method.agent_sub_stages.internal"
_REGISTRY = "astrbot.core.star.star_handler:StarHandlerRegistry"
_ON_REQUEST = "OnLLMRequestEvent"

_UNNAMED = Text(
    "the dashboard cannot say which plugin adds to prompts", "仪表盘无法显示是哪个插件加长了提示词"
)

Watcher = Callable[[Sequence[Any]], Iterator[Any]]

_watcher: ContextVar[list[Watcher] | None] = ContextVar("botweir_watcher", default=None)


def note_additions(patches: Patches) -> None:
    async def call_hooks(original: Hook, event: Any, hook_type: Any, *args: Any, **kwargs: Any) -> Any:
        if hook_type.name != _ON_REQUEST or not args:
            return await original(event, hook_type, *args, **kwargs)
        watch = _Watch(args[0], patches)
        token = _watcher.set([watch.each])
        try:
            return await original(event, hook_type, *args, **kwargs)
        finally:
            _watcher.reset(token)
            with patches.attempt("ProviderRequest", _UNNAMED):
                turns.of(event).additions = [*watch.additions, *_tools(args[0])]

    patches.wrap(_STAGE, "call_event_hook", call_hooks, _UNNAMED)
    patches.wrap(_REGISTRY, "get_handlers_by_event_type", _handlers, _UNNAMED)


def _handlers(original: Hook, *args: Any, **kwargs: Any) -> Any:
    """Only the first list is the one whose hooks are about to run."""
    handlers, waiting = original(*args, **kwargs), _watcher.get()
    return _Watched(handlers, waiting.pop()) if waiting else handlers


class _Watched(list[Any]):
    def __init__(self, handlers: Sequence[Any], watcher: Watcher) -> None:
        super().__init__(handlers)
        self._watcher = watcher

    def __iter__(self) -> Iterator[Any]:
        return self._watcher(self[:])


class _Look(NamedTuple):
    system: str
    tools: tuple[str, ...]
    history: list[object]  # each message's content
    turn: int  # its weight


class _Watch:
    def __init__(self, request: Any, patches: Patches) -> None:
        self.additions: list[Addition] = []
        self._request = request
        self._patches = patches

    def each(self, handlers: Sequence[Any]) -> Iterator[Any]:
        before = self._look() if handlers else None
        for handler in handlers:
            yield handler
            after = self._look()
            if before and after and before != after:
                with self._patches.attempt("ProviderRequest", _UNNAMED):
                    self.additions += _changes(plugin_of(handler.handler_module_path), before, after)
            before = after

    def _look(self) -> _Look | None:
        request = self._request
        try:
            return _Look(
                str(request.system_prompt or ""),
                tuple(tool.name for tool in payloads.tools_in(request.func_tool)),
                [message.get("content") for message in request.contexts or ()],
                size_of((request.prompt, request.extra_user_content_parts)),
            )
        except (AttributeError, TypeError):  # a plugin may put anything there
            return None


def _changes(plugin: str, before: _Look, after: _Look) -> Iterator[Addition]:
    if before.system != after.system:
        added = _inserted(before.system, after.system)
        yield Addition(plugin, "system", size_of(added), hash(added))
    if before.tools != after.tools:
        yield Addition(plugin, "tools", 0, hash(after.tools))
    if before.history != after.history:
        old, new = set(map(id, before.history)), set(map(id, after.history))
        came = take_apart([content for content in after.history if id(content) not in old])[0]
        went = take_apart([content for content in before.history if id(content) not in new])[0]
        yield Addition(plugin, "history", max(0, size_of(came) - size_of(went)), hash((came, went)))
    if after.turn > before.turn:
        yield Addition(plugin, "turn", after.turn - before.turn, 0)


def _inserted(old: str, new: str) -> str:
    if old in new:
        return new.replace(old, "", 1)
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    return new[start : len(new) - end]


def _tools(request: Any) -> Iterator[Addition]:
    texts: dict[str, list[str]] = {}
    for tool in payloads.tools_in(request.func_tool):
        module = getattr(tool, "handler_module_path", None) or type(tool).__module__
        if plugin := plugin_of(module):
            texts.setdefault(plugin, []).append(payloads.tool_text(tool))
    for plugin, own in texts.items():
        yield Addition(plugin, "tools", size_of(own), hash(tuple(own)))
