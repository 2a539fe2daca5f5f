"""Who pays for a call. A member pays only for what they asked for.

| The call follows | It is charged to |
|---|---|
| A message for the bot, or a command | The chat and that member |
| Overheard talk, or work for a whole chat | The chat, and no member |
| A schedule, for a chat that can be told | That chat |
| Nothing that names a chat | The unattributed account |

In each case it also counts for the plugin that made it.
"""

import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ...caller import Caller, plain_plugin
from ...common.text import Text
from ...host import AFTERLIFE_SECONDS
from ...llm.request import Request
from ...llm.values import fields_of
from ..core import Core
from .message import Message
from .messages import Messages

_MESSAGES = 100  # kept for each plugin
_COMPARED = 60  # letters of a message
_TELLING = 4
_SEARCHED = 4000  # characters at each end of a text that is sent
_DEEPEST = 6
_IDLE_PROBLEM = "settings:plugins"
_IDLE = Text(
    "No plugin is called {names}, so `budgets` rows count nothing for that name. Loaded plugins: {loaded}",
    "没有名为 {names} 的插件，“更多额度”（budgets）中的这个名称不会计入任何调用。已加载的插件：{loaded}",
)


class Origin(NamedTuple):
    """What a host can tell of the code that makes a call."""

    plugin: str = ""
    message: Message | None = None  # that it works on, surely
    chat: Caller | None = None  # that it names, as a scheduled job does
    # The message that started a worker, which may have any other in hand by now.
    woken_by: Message | None = None
    is_for_chat: bool = False  # memory, learning or a summary, whoever spoke last


class Charge(NamedTuple):
    caller: Caller
    message: Message | None = None  # that led to the call


class Payers:
    def __init__(self, core: Core, messages: Messages) -> None:
        self._core = core
        self._messages = messages
        self._handed: dict[str, deque[tuple[float, Message]]] = {}

    def handed(self, message: Message, plugin: str) -> None:
        """A plugin's handler is given this message, and may leave it to a worker."""
        self._handed.setdefault(plugin, deque(maxlen=_MESSAGES)).append((time.monotonic(), message))

    def charge(self, origin: Origin, request: Request | None = None) -> Charge:
        """Any thread may ask."""
        message, chat = origin.message, origin.chat
        if message is None and origin.woken_by:
            message, chat = self._in_hand(origin, request)
        if message is None:
            caller = chat.without_member() if chat else Caller()
        elif message.is_for_bot and not origin.is_for_chat:
            caller = message.caller
        else:
            caller = message.caller.without_member()
        return Charge(caller.through(origin.plugin), None if origin.is_for_chat else message)

    async def admits(self, charge: Charge) -> bool:
        """False: the group's wake rules keep the message from any model, so the call must not be made."""
        message = charge.message
        if message is None or message.kind != "message" or message.commands:
            return True
        return await self._messages.admit_chat(message)

    async def review_rows(self) -> None:
        """Point out plugins that `budgets` rows name and the host does not have."""
        core, idle = self._core, []
        named = {name for row in core.settings.budgets for name in row.plugins}
        if named and (loaded := core.host.plugins()) is not None:
            known = set(map(plain_plugin, loaded))
            if idle := sorted(name for name in named if plain_plugin(name) not in known):
                text = _IDLE.format(names=", ".join(idle), loaded=", ".join(sorted(loaded)))
                core.problems.report(_IDLE_PROBLEM, text, urgent=True)
        if not idle:
            core.problems.clear(_IDLE_PROBLEM)

    def _in_hand(self, origin: Origin, request: Request | None) -> tuple[Message | None, Caller | None]:
        """The message that a worker's request quotes, and its chat. Who woke the worker is no evidence."""
        since, home = time.monotonic() - AFTERLIFE_SECONDS, origin.chat
        recent = [message for at, message in tuple(self._handed.get(origin.plugin, ())) if at > since]
        quoted = _quoted(recent, request) if request else []
        if home:
            found = [message for message in quoted if message.caller.chat == home.chat]
        else:  # a word or two may be in a prompt by chance
            found = [message for message in quoted if _is_telling(message, request)]
        if len({message.caller.chat for message in found}) != 1:
            return None, home
        is_one_member = len({message.caller.user for message in found}) == 1
        return (found[-1] if is_one_member else None), found[-1].caller


def _quoted(messages: list[Message], request: Request) -> list[Message]:
    """Those whose words are in the request's last user turn, and are not just part of another's there."""
    turns = (turn for turn in reversed(request.history) if fields_of(turn).get("role") == "user")
    texts = _texts(next(turns, request.rest), _DEEPEST)
    sent = _letters("".join(text[:_SEARCHED] + text[_SEARCHED:][-_SEARCHED:] for text in texts))
    said = [(_words(message), message) for message in messages]
    found = [(words, message) for words, message in said if words and words in sent]
    return [one for words, one in found if not any(words != more and words in more for more, _ in found)]


def _is_telling(message: Message, request: Request | None) -> bool:
    words = _words(message)
    return len(words) >= _TELLING or bool(request and words == _letters(request.typed[:_SEARCHED]))


def _words(message: Message) -> str:
    """What a plugin would pass on of it: not the name of a command."""
    text = message.text[: 4 * _COMPARED]
    return _letters(text.strip().partition(" ")[2] if message.commands else text)[:_COMPARED]


def _texts(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, depth - 1)
    elif depth and isinstance(value, dict):
        yield from _texts([item for key, item in value.items() if key not in ("role", "type")], depth)


def _letters(text: str) -> str:
    """What is left of a text however a plugin wraps and escapes it."""
    return "".join(filter(str.isalnum, text.replace("\\n", "")))
