"""The LLM proxy: every request is metered, known to be free, or refused."""

import asyncio
import re
from collections import Counter

import msgspec
from aiohttp import web

from ....budget.meters import NOT_TALK
from ....budget.refusal import BUSY, Refused
from ....common.text import Text
from ....guard.exchange import Exchange
from ....guard.metering import MeteredCall
from ....llm.api import BadRequest, Post, parse_body
from ....llm.failures import Failure
from ....weir import Weir
from ..access import Access
from ..bodies import MOST_LLM_BYTES, TooLarge, read_request
from ..relay.relay import Relay
from .callers import take_caller, take_user_field
from .client import Body, Client, passed_on, read_answer
from .errors import Rejection, busy, from_refusal, invalid
from .forward import Forward
from .paths import Target
from .upstreams import Upstream, Upstreams

_UNDECODED = re.compile("[\udc80-\udcff]")

_NO_KEY = Text("This gateway needs its client key, {place}.", "访问此网关需要客户端密钥，请{place}。")
_NO_UPSTREAM = Text(
    "No upstream is set. Start the gateway with --llm BASE_URL.", "尚未设置上游。请用 --llm 指定接口地址。"
)
_NO_ROUTE = Text(
    "This route is not passed on, since its cost cannot be metered. "
    "The manual lists those that are, such as POST /v1/chat/completions.",
    "无法计量此接口的开销，因此不予转发。可计量的接口（如 POST /v1/chat/completions）见使用手册。",
)
_NO_VERSION = Text("The bot's API base URL must end in /v1.", "机器人的接口地址必须以 /v1 结尾。")
_TOO_LARGE = Text("The body is over 64 MiB.", "请求体超过了 64 MiB。")
_UNREADABLE = Text("The body is cut short or wrongly compressed.", "请求体不完整，或压缩格式有误。")
_BAD_HEADER = Text("A header is not UTF-8 text.", "请求头不是 UTF-8 文本。")
_STOPPING = Text("The gateway is shutting down.", "网关正在退出。")


class Proxy:
    def __init__(self, weir: Weir, access: Access, relay: Relay, upstreams: Upstreams) -> None:
        self._weir = weir
        self._access = access
        self._relay = relay
        self._upstreams = upstreams
        self._client = Client(weir.problems)
        self._followers: set[asyncio.Task[None]] = set()
        self.draining = False
        self._handling = 0
        self.answers: Counter[tuple[str, int]] = Counter()  # by route and status

    @property
    def in_flight(self) -> int:
        return self._handling + len(self._weir.metering.abandoned)

    async def close(self) -> None:
        for task in self._followers:
            task.cancel()
        await asyncio.gather(*self._followers, return_exceptions=True)
        await self._client.close()

    async def handle(self, request: web.BaseRequest, target: Target, *, is_bot: bool) -> web.StreamResponse:
        self._handling += 1
        try:
            if target.lacks_version:
                raise Rejection(404, "unknown_route", _NO_VERSION)
            upstream = self._admit(request, is_bot)
            if target.is_paid:
                response = await self._metered(request, upstream, target)
            elif target.is_free:
                response = await self._free(request, upstream, target.route)
            else:
                raise Rejection(404, "unknown_route", _NO_ROUTE)
        except BadRequest as error:
            response = invalid(error.text).response(target.api)
        except Rejection as rejection:
            response = rejection.response(target.api)
        finally:
            self._handling -= 1
        self.answers[target.api.name if target.is_paid else "other", response.status] += 1
        return response

    def _admit(self, request: web.BaseRequest, is_bot: bool) -> Upstream:
        upstreams = self._upstreams
        if not is_bot:
            raise Rejection(401, "invalid_api_key", _NO_KEY.format(place=self._access.key_place))
        if not (text := "".join(request.headers.values())).isascii() and _UNDECODED.search(text):
            raise invalid(_BAD_HEADER)
        if self.draining:
            raise busy(_STOPPING)
        if upstreams.default is None:
            raise Rejection(404, "no_upstream", _NO_UPSTREAM)
        return upstreams.default

    async def _free(self, request: web.BaseRequest, upstream: Upstream, route: str) -> web.Response:
        if data := await _body(request):
            take_user_field(body := parse_body(data))
            data = msgspec.json.encode(body)
        url = upstream.url(route, upstream.query(request, self._access.is_key))
        headers = upstream.headers(request, self._access.is_key)
        answer = await self._client.send(upstream, request.method, url, headers, Body(data) if data else None)
        return passed_on(answer, await read_answer(answer), upstream)

    async def _metered(self, request: web.BaseRequest, home: Upstream, target: Target) -> web.StreamResponse:
        api = target.api
        post = Post(target.route, api.decode(await _body(request)))
        group, user = take_caller(request.headers, target.group, post.body)
        asked = api.read(post)._replace(seller=str(home.base))
        # Another vendor has no stored turns, and the bot could not ask it for a background result.
        provider = self._fallback() if asked.continues or asked.background else None
        caller = self._relay.caller(group, user, asked.typed)
        call = self._weir.meter_request(caller, asked, fallback=not provider or provider.is_home)
        exchange = Exchange(call, api, post)
        forward = Forward(self._client, request, exchange)
        try:
            response = await call.outlast(self._run(request, home, exchange, forward), forward.patience)
        except Refused as refused:
            # A group that may not have its embeddings or pictures can still chat, with the fallback model.
            if asked.purpose not in NOT_TALK or refused.reason != "no_fallback":
                self._relay.announce(refused)
            raise from_refusal(refused) from None
        if call.vendor_refusal and self._relay.accounts:
            self._relay.announce(call.vendor_refusal)
            if not response.prepared:
                # Bots post errors in the chat. The relay knows our words, and keeps them out.
                status = response.status if response.status >= 400 else 402
                raise Rejection(status, "upstream_refused", call.vendor_refusal.text)
        return response

    async def _run(
        self, request: web.BaseRequest, home: Upstream, exchange: Exchange, forward: Forward
    ) -> web.StreamResponse:
        async with exchange:
            upstream = self._moved(exchange.call) if exchange.call.fallback else home
            headers = upstream.headers(request, self._access.is_key, exchange.content_type)
            query = upstream.query(request, self._access.is_key)
            try:
                return await forward.run(upstream, headers, query)
            finally:
                if exchange.result_route:
                    follower = asyncio.create_task(forward.follow(upstream, headers, query))
                    self._followers.add(follower)
                    follower.add_done_callback(self._followers.discard)

    def _moved(self, call: MeteredCall) -> Upstream:
        provider = self._fallback()
        if provider is None or provider.model != call.model:  # the settings changed just now
            call.fail(Failure.UNSENT)
            raise busy(BUSY)
        return provider

    def _fallback(self) -> Upstream | None:
        return self._upstreams.provider(self._weir.settings.over_limit_policy.fallback_provider_id)


async def _body(request: web.BaseRequest) -> bytes:
    try:
        return await read_request(request, MOST_LLM_BYTES)
    except TooLarge:
        raise Rejection(413, "request_too_large", _TOO_LARGE) from None
    except (TimeoutError, web.RequestPayloadError):
        raise invalid(_UNREADABLE) from None
