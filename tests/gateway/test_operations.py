"""Starting, reloading, watching, stopping and killing the gateway."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from tests.support.gateway import COMMAND, Gateway, botweir
from tests.support.llm import Answer
from tests.support.programs import free_port, interrupt
from tests.support.proxy import SDK_ERRORS, Rig, running
from tests.support.qq import until
from tests.support.vendor import Raw, Vendor, event

WORDS = event({"choices": [{"index": 0, "delta": {"content": "word " * 400}}]})


async def health(gateway):
    async with gateway.http.get(f"{gateway.url}/healthz") as response:
        return response.status, await response.json()


async def test_it_starts_with_nothing_and_says_what_is_missing():
    async with Gateway() as gateway:
        assert all(text in gateway.log() for text in (gateway.base_url, gateway.ws_url, "--llm", "--bot"))
        assert "botweir.yaml (no such file yet" in gateway.log()
        rig = Rig(gateway, None)
        status, body = await rig.post()
        assert (status, b"--llm" in body) == (404, True)

        await gateway.configure({"gateway": {"llm": f"http://127.0.0.1:{free_port()}/v1", "port": 1}})
        assert (await rig.post())[0] == 502
        (problem,) = (await rig.problems()).values()  # and none about the port, since the flag wins
        assert "cannot be reached" in problem
        assert not await rig.lines()

        code, output = await botweir("serve", "--port", free_port(), cwd=gateway.root)
        assert (code, "botweir-data" in output, "Traceback" in output) == (1, True, False)
        code, output = await botweir("serve", "--port", gateway.port, "--data", "other", cwd=gateway.root)
        assert (code, "--port" in output, "Traceback" in output) == (1, True, False)
        gateway.write({"gateway": {"llm": gateway.base_url}})
        await until(lambda: "is the gateway's own" in gateway.log())
        assert (await health(gateway))[1]["status"] == "ok"
        assert await gateway.stop() == 0


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["check"], "botweir.yaml, line 3: daily_token_limt: unknown key; did you mean daily_token_limit?"),
        (["serve"], "botweir.yaml, line 3: daily_token_limt"),
        (["serve", "--config", "missing.yaml"], "missing.yaml cannot be read"),
        (["serve", "--llm", "http://127.0.0.1:1", "--llm", "http://127.0.0.1:2"], "a row of `providers`"),
        (["serve", "--llm", "llm.example/v1"], "llm: give a full address"),
    ],
)
async def test_a_mistake_stops_the_command_with_its_reason(tmp_path, arguments, reason):
    (tmp_path / "botweir.yaml").write_text("# limits\nenabled: true\ndaily_token_limt: 5\n")
    code, output = await botweir(*arguments, cwd=tmp_path)
    assert (code, reason in output, "Traceback" in output) == (1, True, False), output


TYPO = """\
over_limit_policy: {action: fallback_provider, fallback_provider_id: chaep, fallback_token_limit: 5k}
providers: [{id: cheap, model: small}]
"""


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("botweir.yaml", "gateway: {llm: 'http://localhost:8720/v1'}", "gateway.llm: this address is"),
        ("botweir.yaml", TYPO, "The rows are: cheap"),
        ("botweir.yaml", TYPO.replace("chaep", "cheap").replace(", model: small", ""), "needs a model"),
        ("botweir.yaml", "providers: [{id: a}, {id: a}]", "providers[1].id: an earlier row"),
        ("botweir.yaml", "providers: [{id: a, routes: ['http://a/videos']}]", "give only the path"),
        ("botweir.yaml", "", "missing or empty"),
        ("botweir.yml", "daily_token_limit: 5", "Rename it to botweir.yaml"),
    ],
)
async def test_check_finds_what_the_gateway_would(tmp_path, name, text, reason):
    (tmp_path / name).write_text(text)
    (tmp_path / "botweir-data").mkdir()
    (tmp_path / "botweir-data" / "last-good-botweir.yaml").write_text("daily_token_limit: 5")
    code, output = await botweir("check", cwd=tmp_path)
    assert (code, reason in output) == (1, True), output


async def test_the_whole_endpoint_serves_as_a_base_url():
    async with Vendor() as vendor, Gateway(llm=f"{vendor.base_url}/chat/completions") as gateway:
        assert (await Rig(gateway, vendor).post())[0] == 200


@pytest.mark.posix("Windows has no such limit")
async def test_a_burst_is_not_bound_by_the_shells_limit_on_open_files(monkeypatch):
    monkeypatch.setattr(
        "tests.support.gateway.COMMAND", ["/bin/sh", "-c", 'ulimit -Sn 64; exec "$@"', "sh", *COMMAND]
    )
    async with running({"daily_token_limit": -1}) as rig:
        gate = asyncio.Event()
        rig.vendor.script = lambda body: Answer(gate=gate)
        calls = [asyncio.create_task(rig.post()) for _ in range(100)]
        await until(lambda: len(rig.vendor.calls) == 100 or any(call.done() for call in calls))
        gate.set()
        assert {status for status, _ in await asyncio.gather(*calls)} == {200}


async def test_a_remote_vendor_is_reached_through_the_systems_proxy():
    async with Vendor() as proxy:
        async with Gateway(llm="http://vendor.invalid", env={"HTTP_PROXY": proxy.origin}) as gateway:
            assert (await Rig(gateway, proxy).post())[0] == 200
        assert proxy.calls[0].headers["Host"] == "vendor.invalid"


async def test_a_save_applies_and_no_damage_to_the_file_lifts_a_limit():
    async with running("\ufeffdaily_token_limit: 1,000  # a day\r\n") as rig:
        gateway = rig.gateway
        assert [await rig.status() for _ in range(2)] == [200, 402]
        await gateway.post_admin("settings", {"set": {"daily_token_limit": "2k"}})
        assert gateway.config.read_bytes() == "\ufeffdaily_token_limit: 2000  # a day\r\n".encode()
        assert [await rig.status() for _ in range(2)] == [200, 402]
        await gateway.configure("daily_token_limit: 0.3万\n")
        assert [await rig.status() for _ in range(2)] == [200, 402]

        gateway.write("enabled: true\ndaily_token_limit: lots\n")
        await until(lambda: "line 2: daily_token_limit" in gateway.log())
        assert await rig.status() == 402
        gateway.config.unlink()
        await until(lambda: "missing or empty" in gateway.log())
        assert await rig.status() == 402
        await gateway.stop()
        await gateway.start()
        assert await rig.status() == 402
        assert "settings" in await until(rig.problems)

        await gateway.configure({"enabled": True})
        assert await rig.status() == 200
        assert not await rig.problems()


async def test_after_kill_9_every_delivered_reply_is_in_the_ledger_and_nothing_is_held():
    async with running({"daily_token_limit": "1M"}) as rig:
        rig.vendor.raw = [Raw([WORDS, asyncio.Event()])]
        unfinished = await rig.start(stream=True, user="streaming")
        await anext(unfinished)
        rig.vendor.raw = [Raw([asyncio.Event()])]
        unanswered = asyncio.create_task(rig.ask(user="waiting"))
        with closing(sqlite3.connect(rig.gateway.data / "ledger.db")) as ledger:
            await until(
                lambda: ledger.execute("SELECT count(*) FROM inbox WHERE checkpoint").fetchone() == (2,)
            )
        delivered = 0

        async def keep_asking(api, stream):
            nonlocal delivered
            while True:
                await rig.ask(api, stream=stream)
                delivered += 1

        callers = [
            keep_asking(api, stream) for api in ("chat", "responses", "messages") for stream in (False, True)
        ]
        asking = asyncio.gather(unanswered, *callers, return_exceptions=True)
        await until(lambda: delivered >= 60)
        await rig.gateway.kill()
        await asking
        await unfinished.close()
        await rig.gateway.start()

        lines = await rig.lines()
        exact = sum(line["used_tokens"] for line in lines if not line["estimated"])
        assert delivered * 1000 <= exact <= rig.vendor.billed()
        cut = {line["user_id"] for line in lines if line["estimated"] and line["input_tokens"]}
        assert cut >= {"streaming", "waiting"}
        assert [line["output_tokens"] for line in lines if line["user_id"] == "streaming"] == [500]
        await rig.gateway.configure({"daily_token_limit": await rig.used() + 1})
        assert [await rig.status() for _ in range(2)] == [200, 402]


async def test_a_shutdown_lets_calls_end_and_a_second_signal_books_the_rest():
    async with running() as rig:
        gateway, gate = rig.gateway, asyncio.Event()
        rig.vendor.raw = [Raw([WORDS, asyncio.Event()])]
        endless = await rig.start(stream=True, user="endless")
        await anext(endless)
        rig.vendor.script = lambda body: Answer(gate=gate)
        slow = asyncio.create_task(rig.status())
        await until(lambda: rig.vendor.calls)

        interrupt(gateway.process)
        await until(lambda: "2 calls in flight" in gateway.log())
        with pytest.raises(SDK_ERRORS):
            await rig.ask()
        gate.set()
        assert await slow == 200
        assert await gateway.stop() == 0
        await endless.close()

        await gateway.start()
        assert [(c["output_tokens"], c["estimated"]) for c in await rig.lines()] == [
            (500, True),
            (100, False),
        ]
        assert "Traceback" not in gateway.log()


async def test_status_prints_todays_table_while_the_gateway_runs_and_after():
    groups = [{"group_id": "100000", "remark": "[red]水群\x1b[2J", "daily_token_limit": 1000}]
    async with running({"groups": groups}) as rig:
        await rig.ask()
        root = rig.gateway.root
        live = await botweir("status", cwd=root)
        code, output = await botweir("status", cwd=root, env={"BOTWEIR_ADMIN_TOKEN": "wrong"})
        assert (code, "BOTWEIR_ADMIN_TOKEN" in output) == (1, True)
        await rig.gateway.stop()
        assert await botweir("status", cwd=root) == live
        row = next(line for line in live[1].splitlines() if "100000" in line)
        *counts, cost, state, _ = row.split()
        assert (counts, float(cost) > 0, state) == (
            ["100000", "[red]水群[2J", "1,000", "1,000", "1"],
            True,
            "stopped",
        )


async def test_metrics_have_bounded_labels_and_show_a_fault_of_the_store():
    async with running({"daily_token_limit": 2000, "http_limit": {"enabled": False}}) as rig:
        gateway = rig.gateway
        await rig.ask(model="some-model")
        await rig.post("some-route")
        assert await rig.metric('llm_tokens_total{kind="input"}') == 900
        assert await rig.metric('llm_requests_total{route="other",status="404"}') == 1
        async with gateway.http.get(f"{gateway.url}/metrics") as response:
            text = await response.text()
        assert not any(word in text for word in (rig.group, "some-model", "some-route"))
        assert await rig.metric("store_healthy") == 1

        with closing(sqlite3.connect(gateway.data / "ledger.db", timeout=60)) as other_program:
            other_program.execute("BEGIN EXCLUSIVE")
            assert [await rig.status() for _ in range(2)] == [200, 402]
            status, body = await health(gateway)
            assert (status, body["status"], body["store"]["healthy"]) == (200, "degraded", False)
            assert await rig.metric("store_healthy") == 0
        await until(lambda: rig.metric("store_healthy"))
        assert await rig.used() == 2000
