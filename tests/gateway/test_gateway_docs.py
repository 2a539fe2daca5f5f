"""The examples in the gateway's guide and reference, with the mock in place of each vendor."""

import asyncio
import re

from tests.support.docs import ROOT, examples
from tests.support.gateway import Gateway, botweir
from tests.support.llm import Answer
from tests.support.proxy import Rig, running
from tests.support.vendor import Vendor, plain

GUIDE, PAGE = "docs/gateway.md", "docs/reference/gateway.md"


async def test_the_first_command_and_the_clients():
    command = examples(GUIDE, "sh")[0].split()
    async with Vendor() as vendor, Gateway(arguments=[*command[3:-1], vendor.base_url]) as gateway:
        for code in examples(PAGE, "python"):
            await asyncio.to_thread(exec, code.replace("http://127.0.0.1:8720", gateway.url), {})
        rig = Rig(gateway, vendor)
        assert [line["user_id"] for line in await rig.lines("900001")] == ["10001", "10001", "", "10001"]
        async with gateway.http.get(f"{gateway.url}/metrics") as response:
            served = re.findall(r"# TYPE (\w+)", await response.text())
        assert set(served) == set(re.findall(r"`(botweir_\w+)`", (ROOT / PAGE).read_text("utf-8")))


async def test_several_vendors_and_other_routes():
    [several], [listed, _] = examples(GUIDE, "yaml"), examples(PAGE, "yaml")
    async with Vendor() as other, running(re.sub(r"https://[\w.]+", other.origin, several)) as rig:
        other.raw = [plain({})]
        rig.gateway.base_url = f"{rig.gateway.url}/to/zhipu"
        await rig.post()
        assert other.requests[0][1] == "/api/paas/v4/chat/completions"

        await rig.gateway.configure(listed)
        rig.vendor.raw = [plain({"id": "v"}), plain({"id": "v", "status": "completed"})]
        rig.gateway.base_url = f"{rig.gateway.url}/v1"
        assert (await rig.post("videos", json={"model": "sora-2"}))[0] == 200
        async with rig.gateway.http.get(f"{rig.gateway.base_url}/videos/v") as response:
            assert response.status == 200
        assert (await rig.lines())[-1]["cost"] == "3"


async def test_the_fallback_and_the_other_commands():
    async with Vendor() as cheap:
        settings = examples(PAGE, "yaml")[1].replace("https://llm.example/v1", cheap.base_url)
        async with running(settings, env={"CHEAP_KEY": "sk-cheap"}) as rig:
            rig.openai.base_url = f"{rig.gateway.url}/key/{rig.gateway.client_key}/v1"
            rig.vendor.script = cheap.script = lambda body: Answer(prompt_tokens=499_900)
            assert [await rig.status() for _ in range(4)] == [200, 200, 200, 402]
            assert (rig.vendor.billed(), cheap.billed("small")) == (1_000_000, 500_000)
            for line in examples(PAGE, "sh")[0].splitlines():
                code, output = await botweir(*line.split()[1:], cwd=rig.gateway.root)
                assert code == 0, output
            assert "1,500,000" in output
