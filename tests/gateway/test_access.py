"""Who may use the gateway, and where each key may go."""

import os

import aiohttp
import pytest

from tests.support.gateway import ADMIN_TOKEN
from tests.support.proxy import BOT_KEY, running, who
from tests.support.vendor import Raw, Vendor, event, plain

HELD_KEY = "sk-held-by-the-gateway"
CHEAP_KEY = "sk-of-the-cheap-vendor"
NO_HTTP_LIMIT = {"http_limit": {"enabled": False}}


def ladder(**provider):
    policy = {"action": "fallback_provider", "fallback_provider_id": "cheap", "fallback_token_limit": -1}
    providers = [{"id": "cheap", "model": "small", **provider}]
    return {"daily_token_limit": 1000, "over_limit_policy": policy, "providers": providers}


def keys_seen(vendor):
    sent = (request[2] for request in vendor.requests)
    return [(h.get("X-Api-Key") or h.get("Authorization", "")).removeprefix("Bearer ") for h in sent]


async def get(gateway, path, **headers):
    async with gateway.http.get(gateway.url + path, headers=headers) as response:
        await response.read()
        return response


async def dial(gateway, query="", **headers):
    """The status of a handshake. With no bot to relay to, 503 means that it was let in."""
    with pytest.raises(aiohttp.WSServerHandshakeError) as caught:
        await gateway.http.ws_connect(gateway.ws_url + query, headers=headers)
    return caught.value.status


async def test_on_loopback_only_programs_on_this_machine_need_no_key():
    async with running(NO_HTTP_LIMIT) as rig:
        gateway = rig.gateway
        await rig.ask()
        await rig.ask("messages")
        assert keys_seen(rig.vendor) == [BOT_KEY] * 2
        assert (await rig.post(headers={"Host": "host.docker.internal:8720"}))[0] == 200
        assert await dial(gateway, Origin=gateway.url) == 503

        served = len(rig.vendor.requests)
        strangers = [
            {"Origin": "https://page.example", "Content-Type": "text/plain"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "http://rebound.example:8720", "Host": "rebound.example:8720"},
            {"X-Forwarded-For": "127.0.0.1"},
            {"X-Real-IP": "203.0.113.9"},
            {"Forwarded": "for=203.0.113.9"},
        ]
        for headers in strangers:
            assert (await rig.post(headers=headers))[0] == 401, headers
            assert await dial(gateway, **headers) == 401, headers
            assert (await get(gateway, "/metrics", **headers)).status == 401, headers
        assert len(rig.vendor.requests) == served

        relayed, key = {"X-Forwarded-For": "203.0.113.9"}, gateway.client_key
        assert (await rig.post(headers={**relayed, "X-Botweir-Key": key}))[0] == 200
        assert await dial(gateway, f"?botweir_key={key}", **relayed) == 503
        assert (
            await get(gateway, "/metrics", Authorization=f"Bearer {ADMIN_TOKEN}", **relayed)
        ).status == 200
        assert "203.0.113.9" not in str(rig.vendor.requests)


async def test_beyond_loopback_the_client_key_goes_in_its_header_and_never_upstream():
    async with running(arguments=["--host", "0.0.0.0"]) as rig:
        key = rig.gateway.client_key
        assert "every address of this machine" in rig.gateway.log()
        status, body = await rig.post()
        assert (status, b"X-Botweir-Key" in body) == (401, True)
        assert await rig.status(extra_headers={"X-Botweir-Key": key[:-1]}) == 401
        assert await rig.status(extra_headers={"X-Botweir-Key": key}) == 200
        assert rig.vendor.calls[0].headers["Authorization"] == f"Bearer {BOT_KEY}"
        assert (await rig.post(headers={"Authorization": f"Bearer {key}"}))[0] == 200
        assert key not in str(rig.vendor.requests) + rig.gateway.log()


async def test_a_held_key_replaces_the_client_key_and_is_shown_nowhere():
    async with running(env={"BOTWEIR_LLM_KEY": HELD_KEY}) as rig:
        gateway = rig.gateway
        assert [await rig.status(api) for api in ("chat", "messages")] == [401, 401]
        assert (await get(gateway, "/v1/models")).status == 401
        rig.openai.api_key = rig.anthropic.api_key = gateway.client_key
        assert [await rig.status(api) for api in ("chat", "messages")] == [200, 200]
        await rig.post("messages", headers={"X-Api-Key": gateway.client_key})
        assert keys_seen(rig.vendor) == [HELD_KEY] * 3
        assert "Authorization" not in rig.vendor.calls[-1].headers
        assert gateway.client_key not in str(rig.vendor.requests)

        rig.vendor.raw = [plain({"error": {"message": f"Incorrect key: {HELD_KEY}"}}, 401)]
        status, refusal = await rig.post(headers={"X-Botweir-Key": gateway.client_key})
        assert (status, b"Incorrect key" in refusal) == (401, True)
        fault = {"error": {"message": f"Incorrect key: {HELD_KEY}"}}
        rig.vendor.raw = [plain(fault), Raw([event(fault)])]
        for stream in (False, True):
            refusal += (await rig.post(headers={"X-Api-Key": gateway.client_key}, json={"stream": stream}))[1]
        assert refusal.count(b"Incorrect key") == 3
        views = [await gateway.admin(route) for route in ("status", "settings", "choices", "activity")]
        await gateway.stop()
        ledger = [path.read_bytes() for path in gateway.data.glob("ledger*")]
        shown = f"{refusal} {views} {gateway.log()} {ledger}"
        assert not [key for key in (HELD_KEY, BOT_KEY, ADMIN_TOKEN, gateway.client_key) if key in shown]


async def test_a_save_that_makes_the_client_key_necessary_says_so():
    async with running(env={"CHEAP_KEY": CHEAP_KEY}) as rig:
        assert await rig.status() == 200
        await rig.gateway.configure(ladder(api_key_env="CHEAP_KEY"))
        assert await rig.status() == 401
        assert "From now on the bot must send the client key" in rig.gateway.log()


async def test_another_vendor_never_sees_the_bots_key():
    async with (
        Vendor() as other,
        running(ladder(base_url=other.base_url), env={"CHEAP_KEY": CHEAP_KEY}) as rig,
    ):
        secrets = {
            "extra_headers": {**who(rig.group), "X-Own-Secret": BOT_KEY},
            "extra_query": {"key": BOT_KEY},
        }
        assert [(await rig.ask(**secrets)).model for _ in range(2)] == ["main", "small"]
        assert await rig.status("responses", previous_response_id="resp_1") == 402

        # Once the gateway holds a key, anyone who reaches it could spend with it.
        await rig.gateway.configure(ladder(base_url=other.base_url, api_key_env="CHEAP_KEY"))
        assert await rig.status(**secrets) == 401
        secrets["extra_headers"]["X-Botweir-Key"] = rig.gateway.client_key
        assert [await rig.status(api, **secrets) for api in ("chat", "messages")] == [200, 200]
        assert keys_seen(other) == ["", CHEAP_KEY, CHEAP_KEY]
        assert BOT_KEY not in str(other.requests)
        assert rig.gateway.client_key not in str(other.requests)
        assert await rig.used() == rig.vendor.billed() + other.billed() == 4000

        await rig.gateway.configure(ladder(base_url=other.base_url, api_key_env="UNSET_KEY"))
        assert await rig.status() == 402
        assert "key/providers[0].api_key_env" in await rig.problems()

        other.reset()
        await rig.gateway.configure({})
        rig.vendor.raw = [plain({}, 307, Location=f"{other.base_url}/chat/completions")]
        assert await rig.status() == 502
        assert not other.requests


async def test_the_http_limit_spares_the_bot_and_the_admin():
    settings = {"http_limit": {"capacity": 3, "refill": 1, "trusted_proxies": ["127.0.0.1"]}}
    async with running(settings) as rig:
        gateway = rig.gateway
        answers = [await get(gateway, path) for path in ("/healthz", "/api/usage", "/nothing", "/metrics")]
        assert [answer.status for answer in answers] == [200, 401, 404, 429]
        assert answers[0].headers["RateLimit"] == '"ip";r=2'
        assert int(answers[3].headers["Retry-After"]) > 0
        assert await answers[3].text() == '{"code": 429, "msg": "oops, too many requests", "data": null}'

        assert await rig.status() == 200
        assert await dial(gateway) == 503
        assert await rig.used() == 1000
        stranger = {"X-Forwarded-For": "203.0.113.9", "X-Botweir-Key": "a guess"}
        assert [(await rig.post(headers=stranger))[0] for _ in range(4)] == [401, 401, 401, 429]
        assert (await rig.post(headers={**stranger, "X-Botweir-Key": gateway.client_key}))[0] == 200


async def test_the_admin_token_and_the_client_key_are_made_once_and_kept_private():
    async with running(env={"BOTWEIR_ADMIN_TOKEN": None}) as rig:
        gateway = rig.gateway
        files = [gateway.data / "admin-token", gateway.data / "client-key"]
        token, key = (file.read_text().strip() for file in files)
        assert os.name == "nt" or {file.stat().st_mode & 0o777 for file in files} == {0o600}
        await gateway.stop()
        await gateway.start()
        assert gateway.client_key == key
        for offered, status in (("", 401), (key, 401), (token, 200)):
            assert (await get(gateway, "/api/usage", Authorization=f"Bearer {offered}")).status == status
        assert token not in gateway.log()
