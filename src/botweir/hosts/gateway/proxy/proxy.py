"""The LLM proxy: every request is metered, known to be free, or refused."""

import asyncio
import re
from collections import Counter
from contextlib import suppress

from aiohttp import web
from pydantic_core import to_json

from ....budget.refusal import BUSY, Refused
from ....common.coroutines import Tasks
from ....common.text import Text
from ....guard.calls.exchange import Exchange
from ....guard.calls.metered_call import MeteredCall
from ....llm.api import Api, BadRequest, Post, parse_body
from ....llm.failures import Failure
from ....llm.request import Request
from ....weir import Weir
from ..access import Access
from ..relay.relay import Relay
from ..relay.traced_call import TracedCall
from .callers import take_caller, take_user_field
from .client import Body, Client, passed_on, read_answer
from .errors import Rejection, busy, from_refusal, invalid
from .forward import Forward
from .listed import Listed
from .paths import Target
from .room import Room, Share
from .upstreams import Upstream, Upstreams

_UNDECODED = re.compile("[\udc80-\udcff]")
_WRONG_SET_UP = ("invalid_api_key", "unknown_route", "no_upstream")

_NO_KEY = Text(
    "This gateway needs its client key. Put /key/<client key> before the path of the bot's base URL, as in "
    "/key/<client key>/v1, or send it in X-Botweir-Key. The gateway said where the key is when it started.",
    "访问此网关需要客户端密钥。请在机器人接口地址的路径前加上 /key/<客户端密钥>，如 /key/<客户端密钥>/v1。"
    "也可以放在 X-Botweir-Key 请求头中。密钥的位置见网关启动时的提示。",
)
_KEY_FIRST = Text(
    "/key/<client key> must come first in the path, and only once.",
    "/key/<客户端密钥> 必须位于路径开头，且只写一次。",
)
_NO_ROUTE = Text(
    "This route is not passed on, since its cost cannot be read like that of POST /v1/chat/completions. "
    "To book it by the call, list it under `routes` in {row}. "
    "If it costs nothing, list it under `free_routes`.",
    "无法像 POST /v1/chat/completions 那样读出此接口的开销，因此不予转发。"
    "如需按次计费，请把它写入{row}的 routes；若它不收费，请写入 free_routes。",
)
_ITS_ROW = Text("this provider's row of `providers`", " providers 中该服务商一行")
_DEFAULT_ROW = Text("a row of `providers` that has no base_url", " providers 中不填 base_url 的一行")
_NO_VERSION = Text("The bot's API base URL must end in /v1.", "机器人的接口地址必须以 /v1 结尾。")
_BAD_HEADER = Text("A header is not UTF-8 text.", "请求头不是 UTF-8 文本。")
_STOPPING = Text("The gateway is shutting down.", "网关正在退出。")


class Proxy:
    def __init__(self, weir: Weir, access: Access, relay: Relay, upstreams: Upstreams) -> None:
        self._weir = weir
        self._access = access
        self._relay = relay
        self._upstreams = upstreams
        self._client = Client(weir.problems)
        self._room = Room()
        self._followers = Tasks()
        self.draining = False
        self.has_call = False  # a call of the bot's has been taken
        self.turned_away: Text | None = None  # why the last request's address or key was of no use
        self._handling = 0
        self.answers: Counter[tuple[str, int]] = Counter()  # by route and status

    @property
    def in_flight(self) -> int:
        return self._handling + self._weir.health().calls_abandoned

    async def close(self) -> None:
        for task in self._followers:
            task.cancel()
        await asyncio.gather(*self._followers, return_exceptions=True)
        await self._client.close()

    async def handle(self, request: web.BaseRequest, target: Target, *, is_bot: bool) -> web.StreamResponse:
        self._handling += 1
        name = target.api.name if target.is_paid else "other"
        try:
            upstream = self._admit(request, target, is_bot)
            with Share(self._room) as share:
                if api := _paid_api(request.method, upstream, target):
                    name, self.has_call = api.name, True
                    response = await self._metered(request, upstream, target, api, share)
                else:
                    response = await self._free(request, upstream, target.route, share)
        except BadRequest as error:
            response = invalid(error.text).response(target.api)
        except Rejection as rejection:
            response = rejection.response(target.api)
            if rejection.code in _WRONG_SET_UP:
                self.turned_away = rejection.text
        finally:
            self._handling -= 1
        self.answers[name, response.status] += 1
        return response

    def _admit(self, request: web.BaseRequest, target: Target, is_bot: bool) -> Upstream:
        if target.lacks_version:
            raise Rejection(404, "unknown_route", _NO_VERSION)
        if not is_bot:
            raise Rejection(401, "invalid_api_key", _NO_KEY)
        if self._access.shows_key(f"/{target.prefix}{target.route}"):
            raise Rejection(404, "unknown_route", _KEY_FIRST)
        if not (text := "".join(request.headers.values())).isascii() and _UNDECODED.search(text):
            raise invalid(_BAD_HEADER)
        if self.draining:
            raise busy(_STOPPING)
        return self._upstreams.addressed(target.provider).aimed(target, request.headers)

    async def _free(
        self, request: web.BaseRequest, upstream: Upstream, route: str, share: Share
    ) -> web.Response:
        data = _without_caller(await share.read(request))
        url = upstream.url(route, upstream.query(request, self._access.shows_key))
        headers = upstream.headers(request, self._access.shows_key, _content_type(request))
        answer = await self._client.send(
            upstream, request.method, url, headers, Body([data]) if data else None
        )
        return passed_on(answer, await read_answer(answer), upstream)

    async def _metered(
        self, request: web.BaseRequest, home: Upstream, target: Target, api: Api, share: Share
    ) -> web.StreamResponse:
        post = Post(target.route, api.decode(await share.read(request)))
        group, user = take_caller(request.headers, target.group, post.body)
        asked = api.read(post)._replace(seller=str(home.base))
        async with self._relay.trace(group, user, asked) as traced:
            if traced.may_be_stopped:
                raise busy(BUSY)
            call = self._weir.meter_request(traced.caller, asked, fallback=self._may_move(home, asked))
            return await self._exchange(request, home, Exchange(call, api, post), traced, share)

    async def _exchange(
        self, request: web.BaseRequest, home: Upstream, exchange: Exchange, traced: TracedCall, share: Share
    ) -> web.StreamResponse:
        call, forward = exchange.call, Forward(self._client, request, exchange, traced.end_in_turn)
        try:
            response = await call.outlast(
                self._run(request, home, exchange, forward, share), forward.patience
            )
        except Refused as refused:
            if refused.is_news(call.request.purpose):
                await traced.refuse(refused)
            raise from_refusal(refused) from None
        if call.vendor_refusal and self._relay.accounts:
            await traced.refuse(call.vendor_refusal)
            if not response.prepared:
                # Bots post errors in the chat. The relay knows our words, and keeps them out.
                status = response.status if response.status >= 400 else 402
                raise Rejection(status, "upstream_refused", call.vendor_refusal.text)
        return response

    async def _run(
        self, request: web.BaseRequest, home: Upstream, exchange: Exchange, forward: Forward, share: Share
    ) -> web.StreamResponse:
        with share:  # this may outlast the bot's connection, and keeps the body for as long
            async with exchange:
                return await self._send(request, home, exchange, forward)

    async def _send(
        self, request: web.BaseRequest, home: Upstream, exchange: Exchange, forward: Forward
    ) -> web.StreamResponse:
        upstream = self._moved(exchange.call, home) if exchange.call.fallback else home
        content_type = _content_type(request) if isinstance(exchange.api, Listed) else exchange.content_type
        headers = upstream.headers(request, self._access.shows_key, content_type)
        query = upstream.query(request, self._access.shows_key)
        try:
            return await forward.run(upstream, headers, query)
        finally:
            if exchange.result_route:
                self._followers.start(forward.follow(upstream, headers, query))

    def _may_move(self, home: Upstream, asked: Request) -> bool:
        """Whether this call could go to the fallback. If there is none, the core says so."""
        policy = self._weir.settings.over_limit_policy
        if not self._upstreams.fallback(policy.fallback_provider_id):
            return True
        other = self._upstreams.fallback_from(home, policy.fallback_provider_id)
        # Another vendor has no stored turns, and the bot could not ask it for a background result.
        return other is not None and (other.is_addressed or not (asked.continues or asked.background))

    def _moved(self, call: MeteredCall, home: Upstream) -> Upstream:
        other = self._upstreams.fallback_from(
            home, self._weir.settings.over_limit_policy.fallback_provider_id
        )
        if other is None or other.model != call.model:  # the settings changed just now
            call.fail(Failure.UNSENT)
            raise busy(BUSY)
        return other._replace(prefix=home.prefix) if other.base == home.base else other


def _paid_api(method: str, upstream: Upstream, target: Target) -> Api | None:
    """None: the route is free. No list can make free what botweir knows to be paid."""
    if target.is_paid:
        return target.api
    if target.is_free:
        return None
    paid, free = (target.listed_in(method, routes) for routes in (upstream.routes, upstream.free_routes))
    if paid:
        return Listed(paid)
    if free:
        return None
    row = _DEFAULT_ROW if target.provider is None else _ITS_ROW
    raise Rejection(404, "unknown_route", _NO_ROUTE.format(row=row))


def _content_type(request: web.BaseRequest) -> str:
    return request.headers.get("Content-Type", "application/json")


def _without_caller(data: bytes) -> bytes:
    with suppress(BadRequest):  # the vendor judges a body that costs nothing
        if take_user_field(body := parse_body(data)):
            return to_json(body)
    return data
