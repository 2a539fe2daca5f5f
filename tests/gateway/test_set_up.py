"""What the banner and the admin API say is still missing."""

from tests.support.gateway import Gateway
from tests.support.proxy import Rig
from tests.support.vendor import Vendor


async def test_each_step_says_what_to_do_until_it_is_done():
    async with Vendor() as vendor, Gateway(env={"BOTWEIR_CLIENT_KEY": "a-secret"}) as gateway:
        rig = Rig(gateway, vendor)

        async def missing(language="en"):
            steps = (await gateway.admin("status", language=language))["set_up"]
            return {step["key"]: step["message"] for step in steps if not step["done"]}

        steps = await missing()
        assert list(steps) == ["vendor", "calls", "relay", "callers"]
        assert all(text in gateway.log() for text in (*steps.values(), *(await missing("zh")).values()))

        await gateway.configure({"providers": [{"id": "a/b", "base_url": vendor.base_url}]})
        assert f"{gateway.url}/key/KEY/to/a%2Fb " in (await missing())["calls"]
        assert (await rig.post())[0] == 401
        assert "needs its client key" in (await missing())["calls"]

        gateway.base_url = f"{gateway.url}/key/a-secret/to/a%2Fb"
        assert (await rig.post(headers={}))[0] == 200
        assert list(await missing()) == ["relay", "callers"]
        assert (await rig.post())[0] == 200
        assert not await missing()  # a bot that names its callers needs no relay
        assert "a-secret" not in gateway.log()
