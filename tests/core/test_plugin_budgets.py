"""Budgets for each plugin, and budgets that count only some plugins or purposes."""

import pytest

from botweir import Caller, Weir
from botweir.admin.api import history, usage
from botweir.admin.api.params import Params
from botweir.admin.quota.command import quota
from botweir.settings.parse import SettingsError
from tests.support.weirs import RecordingHost, spend, spent

DRAW, CHAT = "nonebot_plugin_draw", "astrbot_plugin_Chat"
ADMIN = Caller(1, 9, is_admin=True)


class Host(RecordingHost):
    def plugins(self):
        return [DRAW, CHAT]


def weir_with(tmp_path, *rows):
    return Weir({"language": "en", "budgets": rows}, tmp_path, host=Host())


async def test_each_plugin_has_its_own_budget_across_chats(tmp_path):
    async with weir_with(tmp_path, {"scope": "plugin", "unit": "calls", "limit": 2}) as weir:
        callers = [Caller(1, 7, plugin=DRAW), Caller(plugin=DRAW), Caller(2, 8, plugin=DRAW)]
        assert [await spend(weir, caller) for caller in callers] == ["main", "main", "spent"]
        assert await spend(weir, Caller(2, 8, plugin=CHAT)) == await spend(weir, Caller(2, 8)) == "main"
        assert await spent(weir, "plugin") == {DRAW: 2000, CHAT: 1000, "": 1000}
        assert "This plugin's LLM allowance (draw)" in (await weir.admission.precheck(callers[0])).message
        assert await weir.admission.precheck(Caller(1, 7)) is None
        assert "(draw): 2/2" in await quota(weir, ADMIN, "why group=2")
        await weir.alerts.deliver()
        assert any("(draw), stopped" in told for told in weir.host.told)

        pools = (await usage.usage(weir, Params({})))["pools"]
        assert [(pool["plugins"], pool["state"]) for pool in pools] == [
            (("chat",), "normal"),
            (("draw",), "stopped"),
        ]
        assert "No plugin is called drew" in await quota(weir, ADMIN, "grant 1call plugin=drew")
        assert "2/3 calls (draw)" in await quota(weir, ADMIN, "grant 1call plugin=draw")
        assert "1/2 calls (chat)" in await quota(weir, ADMIN, "plugin=chat")
        assert [await spend(weir, callers[2]) for _ in range(2)] == ["main", "spent"]


async def test_a_spent_picture_budget_leaves_chat_alone(tmp_path):
    rows = [{"scope": scope, "limit": 1000, "purposes": "Images"} for scope in ("member", "group")]
    async with weir_with(tmp_path, *rows) as weir:
        assert await spend(weir, tokens=5000) == "main"
        assert [await spend(weir, purpose="image") for _ in range(2)] == ["main", "spent"]
        assert await spend(weir) == "main"
        assert await weir.admission.precheck(Caller(1, 7)) is None
        (group,) = (await usage.usage(weir, Params({})))["groups"]
        assert group["state"] == "normal"
        assert [row["used"] for row in group["budgets"]] == [7000, 1000]
        assert "1,000/1,000 tokens (pictures), stopped" in await quota(weir, Caller(1, 7), "")


@pytest.mark.parametrize("typed", ["draw", "nonebot-plugin-draw", "Nonebot_Plugin_Draw"])
async def test_a_filter_counts_what_its_plugin_spent_before(tmp_path, typed):
    async with weir_with(tmp_path) as weir:
        await spend(weir, Caller(1, 7, plugin=DRAW))
        weir.configure({"budgets": [{"scope": "group", "limit": 1000, "plugins": [typed]}]})
        plugins = (DRAW, CHAT, "")
        assert [await spend(weir, Caller(1, 7, plugin=one)) for one in plugins] == ["spent", "main", "main"]
        assert await weir.admission.precheck(Caller(1, 7)) is None
        await weir.payers.review_rows()
        assert not weir.problems.current


async def test_mistyped_names_are_pointed_out(tmp_path):
    with pytest.raises(SettingsError, match=r"imgae.*speech"):
        weir_with(tmp_path, {"scope": "group", "limit": 1, "purposes": ["imgae"]})
    async with weir_with(tmp_path, {"scope": "group", "limit": 1, "plugins": ["drew", "chat"]}) as weir:
        await weir.payers.review_rows()
        assert "No plugin is called drew," in weir.problems.urgent["settings:plugins"].en


async def test_history_and_calls_name_the_plugin(tmp_path):
    async with weir_with(tmp_path) as weir:
        await spend(weir, Caller(1, 7, plugin=DRAW, inferred=True), 3000)
        await spend(weir, Caller(1, 7, plugin=CHAT))
        view = await history.history(weir, Params({"by": "plugin"}))
        assert [(row["name"], row["used_tokens"]) for row in view["plugins"]] == [(DRAW, 3000), (CHAT, 1000)]
        assert [part["name"] for bar in view["bars"] for part in bar["parts"]] == [DRAW, CHAT]
        calls = (await usage.calls(weir, Params({"group_id": "1", "order": "tokens"})))["calls"]
        assert [(call["plugin"], call["inferred"]) for call in calls] == [(DRAW, True), (CHAT, False)]
