"""Several vendors behind one gateway: where each call goes, and whose key goes with it."""

import asyncio
import itertools
from contextlib import AsyncExitStack
from types import SimpleNamespace

import aiohttp
import anthropic
import ollama
import openai
import pytest
import pytest_asyncio
from google import genai
from yarl import URL

from botweir.hosts.gateway.proxy.paths import target_of
from botweir.hosts.gateway.proxy.upstreams import Upstream
from tests.support.answers import TEXT
from tests.support.any_vendor import AnyVendor
from tests.support.examples import EXAMPLES, HELLO
from tests.support.gateway import Gateway
from tests.support.proxy import BOT_KEY, who
from tests.support.vendor import Raw, Vendor, plain

pytestmark = pytest.mark.asyncio(loop_scope="module")

KEY = "the/client+key"
STOPPED, POOR, FRUGAL = "666", "777", "888"
CHAT = {"model": "main", "messages": HELLO}
GROUPS = map(str, itertools.count(1000))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared():
    async with AsyncExitStack() as stack:
        every, home, other = [await stack.enter_async_context(kind()) for kind in (AnyVendor, Vendor, Vendor)]
        listed = {"routes": ["POST /v1/videos/", "get draw"], "free_routes": ["GET videos/*", "chat/*"]}
        settings = {
            "providers": [
                {"id": "every", "base_url": every.base_url.removesuffix("/v1")},
                {"id": "另一家", "base_url": other.base_url, **listed},
                {"id": "held", "base_url": other.base_url, "api_key_env": "HELD"},
                {"id": "keyless", "base_url": other.base_url, "api_key_env": "UNSET"},
                {"id": "default", "routes": ["music"]},
            ],
            "groups": [
                {"group_id": STOPPED, "daily_token_limit": 0},
                {"group_id": POOR, "daily_token_limit": 1},
            ],
            "budgets": [
                {"scope": "group", "groups": [FRUGAL], "unit": "calls", "limit": 1, "purposes": ["other"]}
            ],
            "prices": [{"model": "sora", "per_call": 2}],
            "http_limit": {"enabled": False},
        }
        env = {"BOTWEIR_CLIENT_KEY": KEY, "HELD": "sk-held"}
        gateway = await stack.enter_async_context(Gateway(settings, llm=home.base_url, env=env))
        yield SimpleNamespace(gateway=gateway, every=every, home=home, other=other)


@pytest_asyncio.fixture(loop_scope="module")
async def rig(shared):
    gateway = shared.gateway
    shared.group, shared.url = next(GROUPS), f"{gateway.url}/key/{KEY}"

    async def send(path, method="POST", group=shared.group, headers=(), **body):
        headers = {"Authorization": f"Bearer {BOT_KEY}", **who(group), **dict(headers)}
        url = URL(shared.url + path, encoded=True)
        async with gateway.http.request(method, url, headers=headers, **body or {"json": CHAT}) as response:
            return response.status, await response.text(errors="replace")

    async def lines():
        return (await gateway.admin("calls", group_id=shared.group, limit=1000, ascending="true"))["calls"]

    shared.send, shared.lines = send, lines
    shared.every.bill.clear()
    shared.home.reset()
    shared.other.reset()
    yield shared
    async with gateway.http.get(f"{gateway.url}/metrics") as response:
        shown = [await response.text(), gateway.log(), await gateway.admin("status")]
    assert "client+key" not in f"{shown} {shared.every.bill} {shared.home.requests} {shared.other.requests}"
    assert "Traceback" not in gateway.log()


OTHER = "/to/%E5%8F%A6%E4%B8%80%E5%AE%B6"


async def test_every_api_reaches_a_provider_at_the_path_that_the_bot_added(rig):
    for name, example in EXAMPLES.items():
        status, _ = await rig.send(f"/to/every{example.target}", headers=example.headers, data=example.data)
        assert (status, rig.every.bill[-1].target) == (200, example.target), name
    assert [line["model"] for line in await rig.lines()] == [example.model for example in EXAMPLES.values()]
    assert not rig.home.requests


async def test_each_sdk_needs_only_a_base_url_and_all_share_one_ledger(rig):
    url = f"{rig.url}/to/every/groups/{rig.group}"
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="sk-1") as client:
        assert (await client.chat.completions.create(**CHAT)).choices[0].message.content == TEXT
        await client.with_options(base_url=f"{rig.url}/v1/groups/{rig.group}").chat.completions.create(**CHAT)
    async with openai.AsyncAzureOpenAI(azure_endpoint=url, api_key="sk-2", api_version="1") as client:
        await client.chat.completions.create(**CHAT)
    async with anthropic.AsyncAnthropic(base_url=url, api_key="sk-3") as client:
        await client.messages.create(**CHAT, max_tokens=50)
    async with genai.Client(api_key="sk-4", http_options={"base_url": url}).aio as client:
        assert (await client.models.generate_content(model="main", contents="hello")).text == TEXT
    async with ollama.AsyncClient(url) as client:
        assert (await client.chat("main", HELLO)).message.content == TEXT
        assert (await client.list()).models == []
    assert [f"sk-{n + 1}" in str(line.headers) for n, line in enumerate(rig.every.bill[:4])] == [True] * 4
    billed = sum(line.usage.tokens for line in rig.every.bill) + rig.home.billed()
    assert sum(line["used_tokens"] for line in await rig.lines()) == billed


@pytest.mark.parametrize(
    ("base", "added", "path"),
    [
        ("", "/chat/completions", None),
        ("", "/api/paas/v4/chat/completions", None),
        ("", "/v1/openai/chat/completions", None),
        ("", "/v1beta/openai/models", None),
        ("", "/anthropic/v1/messages", None),
        ("/anthropic", "/v1/messages", None),
        ("/api", "/v1beta/models/a:generateContent", None),
        ("/v1", "/chat/completions", None),
        ("/v1/", "//chat/completions/", "/v1/chat/completions"),
        ("/v1", "/v1/chat/completions", "/v1/chat/completions"),
        ("/v1", "/v2/rerank", "/v2/rerank"),
        ("/v1", "/api/chat", "/api/chat"),
        ("/v1/chat/completions", "/v1/chat/completions", "/v1/chat/completions"),
        ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
        ("/api/paas/v4", "/api/paas/v4/chat/completions", "/api/paas/v4/chat/completions"),
        ("/v1beta/openai", "/v1beta/models/a:generateContent", "/v1beta/models/a:generateContent"),
        ("", "/v1/groups/7/v1beta/models/a:generateContent", "/v1beta/models/a:generateContent"),
    ],
)
async def test_the_path_is_the_base_urls_and_then_the_bots(base, added, path):
    target = target_of("GET" if added.endswith("models") else "POST", f"/to/x{added}", False)
    upstream = Upstream(URL(f"https://llm.example{base}"), "", True, None).aimed(target, ())
    assert target.is_paid or target.is_free
    assert upstream.url(target.route, "").path == (path or base + added)


@pytest.mark.parametrize(("base", "headers"), [("/anthropic", ()), ("/claude", ["Anthropic-Version"])])
async def test_a_default_upstream_with_no_version_gets_it_for_every_route(base, headers):
    upstream = Upstream(URL(f"https://llm.example{base}"), "", True, None)
    upstream = upstream.aimed(target_of("GET", "/v1/models", False), headers)
    assert upstream.url("models", "").path == f"{base}/v1/models"


async def test_a_held_key_replaces_the_bots_and_an_unusable_row_says_why(rig):
    assert (await rig.send("/to/held/chat/completions?key=sk-own"))[0] == 200
    assert (rig.other.requests[0][1], rig.other.calls[0].headers["Authorization"]) == (
        "/v1/chat/completions",
        "Bearer sk-held",
    )
    for name, reason in [("keyless", "providers[3].api_key_env"), ("nobody", "every, 另一家"), ("", "every")]:
        status, body = await rig.send(f"/to/{name}/v1/chat/completions")
        assert (status, reason in body) == (404, True)
    assert (len(rig.other.requests), rig.home.requests) == (1, [])


async def test_odd_paths_reach_nobody(rig):
    home = rig.home.origin.removeprefix("http://")
    for path in (
        *("/../chat/completions", "/%2e%2e/chat/completions", "/%252e%252e/chat/completions"),
        *("/videos/..%2f..%2ffiles", "/videos/..;/files", "/videos/..%5cfiles", "/videos/.%20./files"),
        *(
            "/files%3f/chat/completions",
            "/files%23/v1/models",
            "/videos/%00",
            "/videos/%ff",
            "/videos/a%0d%0ab",
        ),
        *(f"/key/{KEY}/v1/chat/completions", "/files/models", "/videos/" + "a" * 2000),
    ):
        for method in ("GET", "POST"):
            assert (await rig.send(OTHER + path, method))[0] == 404, path
    for path in (f"/to/{home}/v1/chat/completions", f"/to/every@{home}/v1/chat/completions"):
        assert (await rig.send(path))[0] == 404
    assert not rig.other.requests
    for path in (f"//{home}/v1/chat/completions", f"/@{home}/v1/chat/completions"):
        rig.other.raw = [plain({}, 404)]
        await rig.send(OTHER + path, headers={"Host": home})
        assert rig.other.requests[-1][1].startswith("/v1/")
    assert not rig.home.requests


async def test_a_listed_route_is_booked_by_the_call_and_any_other_is_told_how(rig):
    rig.other.raw = [plain({"id": "v"}), plain({}, 400), plain({"done": 1}), Raw([b"\x89PNG"], {})]
    video = {"model": "sora", "user": f"{rig.group}:5"}
    assert [(await rig.send(f"{OTHER}/v1/videos", json=video))[0] for _ in range(2)] == [200, 400]
    assert (await rig.send(f"{OTHER}/videos/v/content", "GET", group=STOPPED, data=None))[0] == 200
    assert (await rig.send(f"{OTHER}/draw?q=cat", "GET", data=None))[0] == 200
    rig.home.raw = [plain({"code": 0, "result": "a task"})]
    assert (await rig.send("/v1/music", data=b"a=1", headers={"Content-Type": "text/odd"}))[0] == 200
    assert (rig.home.requests[0][2]["Content-Type"], rig.home.requests[0][3]) == ("text/odd", b"a=1")
    assert [request[:2] for request in rig.other.requests[1:]] == [
        ("POST", "/v1/videos"),
        ("GET", "/v1/videos/v/content"),
        ("GET", "/v1/draw?q=cat"),
    ]
    assert rig.other.requests[0][3] == b'{"model":"sora"}'
    lines = await rig.lines()
    assert [line["model"] for line in lines] == ["sora", "draw", "music"]
    assert (lines[0]["cost"], lines[0]["user_id"]) == ("2", "5")

    for path in ("/videos", "/chat/completions"):  # no list makes a chat free
        assert (await rig.send(OTHER + path, group=STOPPED))[0] == 402
    for path, hint in [("/to/held/videos", "this provider's row"), ("/v1/videos", "has no base_url")]:
        status, body = await rig.send(path)
        assert (status, "`routes`" in body, hint in body) == (404, True, True)


async def test_a_budget_can_name_the_listed_routes(rig):
    rig.other.raw = [plain({"id": "v"})]
    paths = ("/v1/videos", "/v1/videos", "/chat/completions")
    assert [(await rig.send(OTHER + path, group=FRUGAL))[0] for path in paths] == [200, 402, 200]


async def test_the_client_key_is_checked_and_goes_no_further(rig):
    gateway, url = rig.gateway, rig.url
    along = {"HTTP-Referer": url, "X-Original-URI": f"/key/{KEY}/v1", "X-Botweir-Key": KEY}
    assert (await rig.send(f"/v1/chat/completions?botweir_key={KEY}&from={url}&a=1", headers=along))[0] == 200
    assert rig.home.requests[0][1] == "/v1/chat/completions?a=1"
    assert rig.home.calls[0].headers["Authorization"] == f"Bearer {BOT_KEY}"
    assert (await rig.send("/api/usage", "GET"))[0] == 404
    assert (await rig.send("/metrics", "GET", headers={"Via": "a proxy"}))[0] == 401
    for ending in (
        b"/v1 HTTP/9\r\n",
        b"/v1/\x00 HTTP/1.1\r\n",
        b"/" + b"a" * 9000,
        b"/ws HTTP/1.1\r\nbad\r\n",
    ):
        for start in (b"/", b"http://[/", b"http://a:b/"):
            reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
            writer.write(b"GET %bkey/%b%b\r\n" % (start, KEY.encode(), ending))
            assert b" 400 " in await asyncio.wait_for(reader.readline(), 30)
            writer.close()

    for key, let_in in (("the%2Fclient%2Bkey", True), (KEY[:-1], False), (f"{KEY}s", False), ("", False)):
        rig.url = f"{gateway.url}/key/{key}"
        status, body = await rig.send("/to/held/chat/completions")
        assert (status, "/key/<client key>" in body) == ((200, False) if let_in else (401, True))
        with pytest.raises(aiohttp.WSServerHandshakeError) as caught:
            await gateway.http.ws_connect(URL(f"{rig.url}/ws", encoded=True), headers={"Via": "a proxy"})
        assert caught.value.status == (503 if let_in else 401)  # there is no bot to relay to


async def test_a_fallback_named_on_the_dashboard_works_at_once_and_gets_no_other_vendors_key(rig):
    async def fall_back_to(name):
        policy = {"action": "fallback_provider", "fallback_provider_id": name, "fallback_token_limit": -1}
        await rig.gateway.post_admin("settings", {"set": {"over_limit_policy": policy}})
        return "fallback" in [problem["key"] for problem in (await rig.gateway.admin("status"))["problems"]]

    assert not await fall_back_to("small")
    for _ in range(2):
        assert (await rig.send("/v1/chat/completions", group=POOR))[0] == 200
    assert [call.body["model"] for call in rig.home.calls] == ["main", "small"]
    assert (await rig.send(f"{OTHER}/chat/completions", group=POOR))[0] == 402
    assert (len(rig.home.requests), rig.other.requests) == (2, [])
    with pytest.raises(AssertionError, match=r"Nothing was saved.*names no model"):
        await fall_back_to("every")
