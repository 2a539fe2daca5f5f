"""AstrBot's own retries, vendors' odd answers, and the providers that do not chat."""

import base64

import pytest
import pytest_asyncio
from aiohttp import web

from tests.astrbot.test_metering import STREAMING, lines, stored_turns, talk, using, vendor
from tests.astrbot.test_plugins import NAME, SPENDER
from tests.support.any_vendor import AnyVendor
from tests.support.astrbot import BOTWEIR, PROBE, VERSIONS, Rig
from tests.support.examples import wav
from tests.support.llm import Answer, MockLLM

pytestmark = pytest.mark.asyncio(loop_scope="module")

VOICE = [{"type": "record", "data": {"file": f"base64://{base64.b64encode(wav(3)).decode()}"}}]


def speaking(provider):
    return {
        "provider_stt_settings": {"enable": True, "provider_id": "ears"},
        "provider_tts_settings": {"enable": True, "provider_id": provider},
    }


async def own_rerank(request):
    return web.json_response({"rankings": [{"index": 0, "logit": 1.0}]})


async def own_speech(request):
    return web.Response(body=wav(1), content_type="audio/wav")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=VERSIONS)
async def shared_rig(request):
    llm = MockLLM()
    llm.app.router.add_post("/nvidia/{rest:.*}", own_rerank)
    llm.app.router.add_post("/eleven/{rest:.*}", own_speech)
    async with llm, AnyVendor() as other:

        def provider(kind, does, **settings):
            return {"type": kind, "provider_type": does, "provider_source_id": "", **settings}

        chat, audio = {"key": ["k"], "api_base": other.url}, {"api_key": "k", "api_base": other.base_url}
        providers = {
            "small": {"max_context_tokens": 12_000},
            "gemini": provider("googlegenai_chat_completion", "chat_completion", **chat),
            "claude": provider("anthropic_chat_completion", "chat_completion", **chat),
            "ears": provider("openai_whisper_api", "speech_to_text", **audio),
            "mouth": provider("openai_tts_api", "text_to_speech", **audio),
            "eleven": provider(
                "elevenlabs_tts_api", "text_to_speech", api_key="k", api_base=f"{llm.origin}/eleven"
            ),
            "vectors": provider(
                "openai_embedding", "embedding", embedding_api_key="k", embedding_api_base=other.base_url
            ),
            "ranker": provider("nvidia_rerank", "rerank", nvidia_rerank_api_base=f"{llm.origin}/nvidia"),
        }
        plugins = {BOTWEIR: None, PROBE: None, SPENDER: None}
        async with Rig(plugins, version=request.param, llm=llm, providers=providers) as rig:
            rig.other = other
            yield rig


async def test_each_try_is_admitted_and_booked(rig, group):
    await rig.configure(budgets=[{"scope": "group", "unit": "calls", "limit": 2}], language="en")
    rig.llm.script = lambda body: Answer(hangs_up=True, bills_anyway=True)
    [notice] = await rig.tell(group, 1, "hi")
    assert "used up" in notice and len(rig.llm.calls) == 2
    assert await lines(rig, group, "user_id", "estimated") == [("1", True)] * 2


@pytest.mark.parametrize("watch_clients", [True, False])
@pytest.mark.parametrize("finish", ["length", "content_filter"])
async def test_a_stream_that_is_cut_short_is_asked_for_once(rig, group, finish, watch_clients):
    await rig.configure(watch_clients=watch_clients)
    rig.llm.script = lambda body: Answer("so far", completion_tokens=8000, finish=finish)
    async with rig.astrbot_settings(STREAMING):
        assert await rig.tell(group, 1, "hi") == ["so far"]
    assert len(rig.llm.calls) == 1
    assert await lines(rig, group, "used_tokens", "estimated") == [(8900, False)]


@pytest.mark.parametrize("settings", [{}, STREAMING], ids=str)
@pytest.mark.parametrize("model", ["gemini", "claude"])
async def test_native_apis_are_booked_and_priced_as_billed(rig, group, model, settings):
    price = {"model": model, "input": 1000, "cached": 100, "output": 5000, "cache_write": 1250}
    await rig.configure(prices=[price])
    rig.other.bill.clear()
    async with rig.astrbot_settings(using(rig, model)), rig.astrbot_settings(settings):
        await rig.tell(group, 1, "hi")
    [call] = await rig.until(lambda: rig.ledger(group))
    [usage] = [line.usage for line in rig.other.bill]
    booked = call["input_tokens"], call["cached_tokens"], call["output_tokens"], call["estimated"]
    assert booked == (*usage[:3], False)
    writes = usage.cache_write / 4 + usage.cache_write_hour * 3 / 4
    assert float(call["cost"]) == pytest.approx(
        (usage.input + writes + usage.cached / 10 + usage.output * 5) / 1000
    )


@pytest.mark.parametrize("settings", [{}, STREAMING], ids=str)
async def test_a_resellers_cache_beside_the_prompt_is_cached_input(rig, group, settings):
    await rig.configure()
    beside = {"cache_read_input_tokens": 10_000, "total_tokens": 10_420}
    rig.llm.script = lambda body: Answer(prompt_tokens=400, completion_tokens=20, more_usage=beside)
    async with rig.astrbot_settings(settings):
        await rig.tell(group, 1, "hi")
    assert await lines(rig, group, "input_tokens", "cached_tokens", "output_tokens") == [(400, 10_000, 20)]


@pytest.mark.parametrize("voice", ["mouth", "eleven"])
async def test_a_voice_message_is_booked_and_in_a_stopped_group_costs_nothing(rig, group, voice):
    halted = group + 500_000
    await rig.configure(groups=[{"group_id": halted, "daily_token_limit": 0}], block_message="stop")
    async with rig.astrbot_settings(speaking(voice)):
        await rig.tell(group, 1, "", extra=VOICE)
        rig.other.bill.clear()
        first = len(rig.log())
        assert await rig.tell(halted, 1, "", extra=VOICE, at=False) == []
        assert await rig.tell(halted, 1, "", extra=VOICE) == ["stop"]
    assert await lines(rig, group, "user_id", "purpose") == [
        ("1", purpose) for purpose in ("transcription", "chat", "speech")
    ]
    assert not rig.other.bill and len(rig.llm.calls) == 1 and "Traceback" not in rig.log()[first:]


async def test_with_speech_stopped_the_reply_comes_as_text(rig, group):
    await rig.configure(budgets=[{"scope": "group", "unit": "calls", "limit": 0, "purposes": ["speech"]}])
    async with rig.astrbot_settings(speaking("eleven")):
        assert await rig.tell(group, 1, "hi") == ["ok"]


async def test_embeddings_and_rerank_are_booked_and_stopped(rig, group):
    once = {"scope": "group", "unit": "calls", "limit": 1}
    await rig.configure(budgets=[once | {"purposes": [purpose]} for purpose in ("embedding", "rerank")])
    rig.other.bill.clear()
    for user in (1, 2):
        assert await rig.tell(group, user, "recall") == ["ok"]
        assert (await rig.tell(group, user, "/rank", at=False) == ["ranked"]) is (user == 1)
    [embedded] = rig.other.bill
    calls = await lines(rig, group, "purpose", "plugin", "used_tokens")
    assert [call[0] for call in calls] == ["embedding", "chat", "rerank", "chat"]
    assert calls[0][1:] == (NAME, embedded.usage.tokens) and calls[2][1] == NAME


async def test_a_budget_that_forbids_compression_loses_no_turn(rig, group):
    never = {"scope": "group", "unit": "calls", "limit": 0, "purposes": ["compression"]}
    await rig.configure(budgets=[never], loop_breaker={"enabled": False})
    rig.llm.script = vendor()
    async with rig.astrbot_settings(using(rig, "small", compress_with="cheap")):
        await talk(rig, group, range(12))
    assert len(rig.llm.calls) == 12 and stored_turns(rig, group) == list(range(12))
