"""Three real gateways on one Redis. The mock's bill is the truth."""

import asyncio
import shlex
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count

import aiohttp

from tests.support.docs import examples
from tests.support.gateway import Gateway, botweir
from tests.support.llm import Answer, MockLLM
from tests.support.qq import until
from tests.support.redis import RedisServer, sentinel_of


@asynccontextmanager
async def three_gateways(llm, settings):
    async with AsyncExitStack() as stack:
        starts = (stack.enter_async_context(Gateway(settings, llm=llm.base_url)) for _ in range(3))
        gateways = await asyncio.gather(*starts)
        await all_report(gateways, True)
        yield gateways


async def ask(gateway, group, user="1"):
    body = {"model": "main", "messages": [{"role": "user", "content": "hi"}], "user": f"{group}:{user}"}
    async with gateway.http.post(f"{gateway.base_url}/chat/completions", json=body) as response:
        await response.read()
        return response.status


async def ledger(gateway):
    return sum(group["used_tokens"] for group in (await gateway.admin("usage"))["groups"])


async def healthy(gateway):
    async with gateway.http.get(f"{gateway.url}/healthz") as response:
        return (await response.json())["store"]["healthy"]


async def all_report(gateways, well):
    async def agreed():
        return [await healthy(gateway) for gateway in gateways] == [well] * 3

    await until(agreed)


async def test_three_hundred_calls_at_once_bill_as_one_at_a_time(redis_server):
    async with MockLLM() as llm:
        llm.script = lambda body: Answer(delay=0.02)
        settings = {
            "store": redis_server.fresh_url(),
            "daily_token_limit": 40_000,
            "providers": [{"id": "cheap", "base_url": llm.base_url, "model": "small"}],
            "over_limit_policy": {
                "action": "fallback_provider",
                "fallback_provider_id": "cheap",
                "fallback_token_limit": 30_000,
            },
        }
        async with three_gateways(llm, settings) as gateways:
            statuses = await asyncio.gather(*(ask(gateways[n % 3], "1", n) for n in range(300)))
            assert Counter(statuses) == {200: 70, 402: 230}
            assert (llm.billed("main"), llm.billed("small")) == (40_000, 30_000)
            assert [await ledger(gateway) for gateway in gateways] == [70_000] * 3

            await gateways[0].post_admin("group", {"group_id": "1", "set": {"daily_token_limit": 10**6}})

            async def served_elsewhere():
                return await ask(gateways[1], "1") == 200

            await until(served_elsewhere)


async def test_the_ledger_equals_the_bill_through_every_fault():
    async with AsyncExitStack() as stack:
        master = stack.enter_context(RedisServer("repl-diskless-sync-delay 0"))
        replica = stack.enter_context(RedisServer(f"replicaof 127.0.0.1 {master.port}"))
        sentinel = stack.enter_context(sentinel_of(master, replica))
        llm = await stack.enter_async_context(MockLLM())
        llm.script = lambda body: Answer(delay=0.05)
        settings = {
            "store": f"redis+sentinel://127.0.0.1:{sentinel.port}/main",
            "daily_token_limit": 10**9,
            "http_limit": {"enabled": False},
            "groups": [{"group_id": "9", "daily_token_limit": 1000}],
        }
        gateways = await stack.enter_async_context(three_gateways(llm, settings))
        assert await ask(gateways[0], "9") == 200
        assert [await ledger(gateway) for gateway in gateways] == [1000] * 3
        statuses, cut_off, users, running = Counter({200: 1}), [], count(), True

        async def load(gateway):
            while running:
                try:
                    statuses[await ask(gateway, "1", next(users) % 50)] += 1
                except aiohttp.ClientError as error:
                    cut_off.append((gateway, error))
                    await asyncio.sleep(0.2)

        async def goes_on(well):
            await all_report(gateways, well)
            assert [await ask(gateway, "9") for gateway in gateways] == [402] * 3
            served = statuses[200]
            await until(lambda: statuses[200] > served + 30)

        workers = [asyncio.create_task(load(gateway)) for gateway in gateways * 4]
        stack.callback(lambda: [worker.cancel() for worker in workers])
        await goes_on(True)
        master.client.script_flush()
        await goes_on(True)
        master.pause()
        await goes_on(False)
        master.resume()
        await goes_on(True)
        master.kill()
        await goes_on(False)
        master.start()
        await goes_on(True)
        await until(lambda: replica.client.info("replication")["master_link_status"] == "up")
        await until(lambda: sentinel.client.execute_command("SENTINEL", "REPLICAS", "main"))
        sentinel.client.execute_command("SENTINEL", "SET", "main", "down-after-milliseconds", 1000)
        master.kill()
        await until(lambda: sentinel.client.sentinel_master("main")["port"] == replica.port, 120)
        sentinel.client.execute_command("SENTINEL", "SET", "main", "down-after-milliseconds", 600_000)
        await goes_on(True)
        assert not cut_off
        await gateways[2].kill()
        await gateways[2].start()
        await goes_on(True)
        running = False
        await asyncio.gather(*workers)
        await all_report(gateways, True)

        assert set(statuses) == {200} and {gateway for gateway, _ in cut_off} == {gateways[2]}
        totals = [(await gateway.admin("usage"))["total"] for gateway in gateways]
        assert totals[0] == totals[1] == totals[2]
        # The killed node had four calls under way at most: each was settled, estimated or never sent.
        exact = totals[0]["used_tokens"] - totals[0]["estimated_tokens"]
        assert statuses[200] * 1000 <= exact <= llm.billed() <= (statuses[200] + 4) * 1000
        await until(lambda: not replica.client.exists("{botweir}:held"), 60)


async def test_the_manuals_commands(redis_server, tmp_path):
    to_redis, to_sqlite, backup = (shlex.split(line)[1:] for line in examples("docs/nodes.md", "sh"))
    (settings,) = examples("docs/nodes.md", "yaml")
    async with MockLLM() as llm, Gateway(llm=llm.base_url, root=tmp_path) as gateway:
        await ask(gateway, "1")
        assert (await botweir(*backup, cwd=tmp_path))[0] == 0
        await gateway.stop()
        assert "Set `store`" in (await botweir(*to_redis, cwd=tmp_path))[1]
        gateway.write(settings.replace("redis://127.0.0.1:6379", redis_server.fresh_url()))
        assert "Moved 1 calls and 1,000 tokens" in (await botweir(*to_redis, cwd=tmp_path))[1]
        await gateway.start()
        await ask(gateway, "1")
        await gateway.stop()
        assert "Moved 2 calls" in (await botweir(*to_sqlite, cwd=tmp_path))[1]
        gateway.write({})
        await gateway.start()
        assert await ledger(gateway) == 2000
        await gateway.stop()
        (tmp_path / backup[1]).replace(gateway.data / "ledger.db")
        await gateway.start()
        assert await ledger(gateway) == 1000
