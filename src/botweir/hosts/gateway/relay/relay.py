"""Takes connections at /ws, dials the other side, and lets the rest of the gateway reach the chats."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

from aiohttp import web

from ....caller import Caller
from ....common.coroutines import until
from ....common.problems import log
from ....common.text import Text
from ....host import Choice, Tell
from ....llm.request import Request
from ....weir import Weir
from ...onebot import identity
from .link import Link
from .routes import Dialler, Unrouted, find_route, upgrade
from .screen import Screen
from .traced_call import TracedCall

MOST_LINKS = 512

_NAMES_SECONDS = 300

_FULL = Text("botweir cannot take another OneBot connection now.", "botweir 暂时无法接受更多 OneBot 连接。")
_JOINED = Text("OneBot: {who} is relayed to {address}.", "OneBot：{who} 已转接到 {address}。")
_LEFT = Text("OneBot: {who} disconnected ({code} {reason!r}).", "OneBot：{who} 已断开（{code} {reason!r}）。")


class Relay:
    """Reads `gateway.bot` and `gateway.qq` anew for each connection."""

    def __init__(self, weir: Weir) -> None:
        self._weir = weir
        self._screen = Screen(weir)
        self._links: dict[Link, asyncio.Event] = {}  # each is set when its link has ended
        self._connections = 0
        self._dialler = Dialler(weir.problems)
        self._is_closed = False
        self._named_at = -math.inf

    @property
    def accounts(self) -> list[str]:
        """The QQ accounts that are connected now."""
        return sorted({link.account.self_id for link in self._links if link.is_accepted} - {""})

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """The handler for /ws and all below it. The upgrade succeeds only if the other side's does."""
        # aiohttp cancels a handler whose peer has gone, while that peer's frames may still be on their way.
        return await asyncio.shield(self._screen.run(self._serve(request)))

    async def close(self, hurry: Callable[[], bool] = lambda: False) -> None:
        """Frames that wait, such as paced replies, get `gateway.drain_seconds` to leave, or until `hurry`."""
        self._is_closed = True
        seconds = self._weir.settings.gateway.drain_seconds
        await until(lambda: hurry() or not any(link.has_backlog for link in self._links), seconds)
        for link in self._links:
            link.stop()
        await asyncio.gather(*(ended.wait() for ended in self._links.values()))
        for account in self._screen.accounts.values():
            account.backlog.give_up()
        self._screen.close()
        await self._dialler.close()

    def caller(self, group_id: str, user_id: str, text: str = "") -> Caller:
        """The caller with these ids, with the names and the role that were last seen in chat."""
        caller = self._screen.directory.caller(group_id, user_id, text)
        caller.is_admin = self._weir.is_admin(caller)
        if group_id and not caller.group_name and self._links and self._names_are_due():
            self._screen.run(self._learn_names())
        return caller

    def trace(self, group_id: str, user_id: str, request: Request) -> TracedCall:
        """For a model call that names these ids, either of which may be empty."""
        return TracedCall(self._screen, self.caller, group_id, user_id, request)

    async def groups(self) -> list[Choice]:
        if self._links and self._names_are_due():
            await self._learn_names()
        return [Choice(*group) for group in self._screen.directory.group_names.all().items()]

    def way_to_answer(self, caller: Caller) -> Tell | None:
        asked = self._screen.askers.latest(caller)
        account = self._screen.accounts.get(asked.account) if asked else None
        return partial(account.say, caller) if account else None

    def ways_to(self, admin: str) -> list[Tell]:
        accounts = self._screen.accounts.values()
        return [partial(account.say, Caller(None, admin)) for account in accounts if account.send_queues]

    def _names_are_due(self) -> bool:
        is_due = time.monotonic() - self._named_at > _NAMES_SECONDS and any(
            account.send_queues for account in self._screen.accounts.values()
        )
        if is_due:
            self._named_at = time.monotonic()
        return is_due

    async def _learn_names(self) -> None:
        """Only NapCat names the group in its events."""
        for groups in await asyncio.gather(*(account.groups() for account in self._screen.accounts.values())):
            for group in groups:
                self._screen.directory.name_group(identity(group.group_id), group.group_name)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        self._connections += 1
        try:
            if self._is_closed or self._connections > MOST_LINKS:
                raise Unrouted(503, _FULL)
            route = find_route(request, self._weir.settings.gateway)
            async with await self._dialler.dial(request, route) as far:
                near = await upgrade(request, far.protocol)
                qq, bot = (far, near) if route.is_forward else (near, far)
                await self._run(Link(self._screen, route, qq, bot), request)
                return near
        except Unrouted as error:
            return web.Response(status=error.status, text=str(error))
        except ConnectionError:
            return web.Response(status=400)  # the peer left while we dialled
        finally:
            self._connections -= 1

    async def _run(self, link: Link, request: web.BaseRequest) -> None:
        who = identity(link.route.account) or request.remote
        log.info("%s", _JOINED.format(who=who, address=link.route.shown))
        ended = self._links[link] = asyncio.Event()
        if self._is_closed:
            link.stop()
        try:
            code, reason = await link.run()
            log.info("%s", _LEFT.format(who=who, code=int(code), reason=reason))
        finally:
            del self._links[link]
            ended.set()
