"""Usage reports as vendors, resellers and SDKs spell them."""

from dataclasses import dataclass

import anthropic.types.beta
import genai_prices
import ollama
import openai.types
import pytest
from google.genai import types as gemini
from hypothesis import given, settings
from hypothesis import strategies as st

from botweir.llm.counts import _NAMES, _PARTS
from botweir.llm.usage import Usage, parse_usage, sum_usage


def chat(prompt, output, total=None, **more):
    total = total or prompt + output
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": total, **more}


def modes(**counts):
    return [{"modality": name.upper(), "tokenCount": count} for name, count in counts.items()]


ANTHROPIC = {
    "input_tokens": 400,
    "output_tokens": 20,
    "cache_read_input_tokens": 100,
    "cache_creation_input_tokens": 300,
    "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
    "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 0},
}
GEMINI = {
    "promptTokenCount": 2000,
    "cachedContentTokenCount": 500,
    "toolUsePromptTokenCount": 3000,
    "candidatesTokenCount": 1300,
    "thoughtsTokenCount": 500,
    "totalTokenCount": 6800,
    "promptTokensDetails": modes(text=742, image=258, audio=1000),
    "cacheTokensDetails": modes(text=100, audio=400),
    "candidatesTokensDetails": modes(text=10, image=1290),
}
GEMINI_USAGE = Usage(4500, 500, 1800, image_input=258, audio_input=600, audio_cached=400, image_output=1290)
AUDIO = chat(
    900,
    300,
    prompt_tokens_details={"cached_tokens": 100, "audio_tokens": 700, "cache_write_tokens": 50},
    completion_tokens_details={"audio_tokens": 250, "reasoning_tokens": 30},
)
PICTURE = {
    "input_tokens": 350,
    "output_tokens": 4200,
    "total_tokens": 4550,
    "input_tokens_details": {"text_tokens": 27, "image_tokens": 323},
    "output_tokens_details": {"text_tokens": 40, "image_tokens": 4160},
}
RESPONSES = {"input_tokens": 900, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 800}}
XAI = chat(
    100, 20, 620, completion_tokens_details={"reasoning_tokens": 500}, cost_in_usd_ticks=37_756_000_000
)
BEDROCK = {
    "inputTokens": 400,
    "outputTokens": 20,
    "totalTokens": 570,
    "cacheReadInputTokens": 100,
    "cacheWriteInputTokens": 50,
}
STEP = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
COMPACTED = {
    "input_tokens": 23_000,
    "output_tokens": 1000,
    "iterations": [
        {**STEP, "type": "compaction", "input_tokens": 180_000, "output_tokens": 3500},
        {**STEP, "type": "message", "input_tokens": 23_000, "output_tokens": 1000},
    ],
}
QWEN_WRITE = {"cache_creation_input_tokens": 1500, "cache_creation": {"ephemeral_5m_input_tokens": 1500}}


@dataclass(slots=True)
class Slotted:
    input_other: int
    input_cached: int
    output: int


REPORTS = {
    "cache inside": (chat(10_400, 20, cache_read_input_tokens=10_000), Usage(400, 10_000, 20)),
    "cache beside": (chat(400, 20, 10_420, cache_read_input_tokens=10_000), Usage(400, 10_000, 20)),
    "small cache beside": (chat(400, 20, 520, cache_read_input_tokens=100), Usage(400, 100, 20)),
    "cache outside": (chat(400, 20, cache_read_input_tokens=10_000), Usage(400, 10_000, 20)),
    "nested cache outside": (chat(4, 20, prompt_tokens_details={"cached_tokens": 900}), Usage(4, 900, 20)),
    "only the write beside": (
        chat(400, 20, 470, cache_read_input_tokens=300, cache_creation_input_tokens=50),
        Usage(150, 300, 20, 50),
    ),
    "thinking as large as the cache": (
        chat(400, 20, 520, cached_tokens=100, completion_tokens_details={"reasoning_tokens": 100}),
        Usage(300, 100, 120),
    ),
    "all cached": ({"input_tokens": 0, "output_tokens": 5, "cache_read_input_tokens": 90}, Usage(0, 90, 5)),
    "deepseek": (chat(100, 5, prompt_cache_hit_tokens=64, prompt_cache_miss_tokens=36), Usage(36, 64, 5)),
    "qwen": (chat(1600, 20, prompt_tokens_details=QWEN_WRITE), Usage(1600, 0, 20, 1500)),
    "new-api": (
        chat(
            1600,
            20,
            input_tokens=1600,
            output_tokens=0,
            prompt_tokens_details={"cached_tokens": 100, "cached_creation_tokens": 1200},
            claude_cache_creation_1_h_tokens=1000,
        ),
        Usage(1500, 100, 20, 1200, 1000),
    ),
    "anthropic": (ANTHROPIC, Usage(700, 100, 20, 300, 200, searches=2)),
    "anthropic's sdk": (anthropic.types.Usage(**ANTHROPIC), Usage(700, 100, 20, 300, 200, searches=2)),
    "compaction": (COMPACTED, Usage(203_000, 0, 4500)),
    "compaction in the sdk": (anthropic.types.beta.BetaUsage.construct(**COMPACTED), Usage(203_000, 0, 4500)),
    "gemini": (GEMINI, GEMINI_USAGE),
    "gemini's sdk": (gemini.GenerateContentResponseUsageMetadata(**GEMINI), GEMINI_USAGE),
    "gemini's whole answer": (gemini.GenerateContentResponse(usageMetadata=GEMINI), GEMINI_USAGE),
    "audio": (
        openai.types.CompletionUsage(**AUDIO),
        Usage(800, 100, 300, 50, audio_input=700, audio_output=250),
    ),
    "picture": (PICTURE, Usage(350, 0, 4200, image_input=323, image_output=4160)),
    "openrouter": (
        chat(10, 5, cost=0.00123, is_byok=False, cost_details={"upstream_inference_cost": 0.00123}),
        Usage(10, 0, 5, nanodollars=1_230_000),
    ),
    "openrouter with one's own key": (
        chat(10, 5, cost=0.001, is_byok=True, cost_details={"upstream_inference_cost": 0.02}),
        Usage(10, 0, 5, nanodollars=21_000_000),
    ),
    "xai": (XAI, Usage(100, 0, 520, nanodollars=3_775_600_000)),
    "bedrock": (BEDROCK, Usage(450, 100, 20, 50)),
    "camel case": ({"promptTokens": 10, "completionTokens": "5"}, Usage(10, 0, 5)),
    "ollama's sdk": (ollama.GenerateResponse(response="", prompt_eval_count=9, eval_count=3), Usage(9, 0, 3)),
    "cohere": (
        {"billed_units": {"input_tokens": 5, "output_tokens": 9}, "tokens": {"input_tokens": 70}},
        Usage(5, 0, 9),
    ),
    "langchain": (
        {
            "input_tokens": 350,
            "output_tokens": 9,
            "input_token_details": {"cache_read": 90, "cache_creation": 7},
        },
        Usage(260, 90, 9, 7),
    ),
    "slots": (Slotted(400, 100, 20), Usage(400, 100, 20)),
    "total alone": ({"total_tokens": 70}, Usage(70)),
    "seconds": ({"type": "duration", "seconds": 8.2}, Usage(seconds=9)),
    "zeros": (chat(0, 0), None),
    "text": ("prompt_tokens", None),
}


@pytest.mark.parametrize(("report", "usage"), REPORTS.values(), ids=REPORTS)
def test_a_report_is_read_exactly(report, usage):
    assert parse_usage(report) == usage


@pytest.mark.parametrize(
    ("provider", "flavor", "report"),
    [
        ("anthropic", "default", ANTHROPIC),
        ("google", "default", GEMINI),
        ("openai", "chat", AUDIO),
        ("openai", "responses", RESPONSES),
        ("openai", "images", PICTURE),
        ("x-ai", "chat", XAI),
        ("aws", "default", BEDROCK),
    ],
)
def test_genai_prices_reads_the_same(provider, flavor, report):
    answer = {"usageMetadata" if provider == "google" else "usage": report}
    extracted = genai_prices.extract_usage(answer, provider_id=provider, api_flavor=flavor).usage
    ours = parse_usage(answer)
    expected = {
        "input_tokens": ours.input + ours.cached,
        "cache_read_tokens": ours.cached,
        "cache_write_tokens": ours.cache_write,
        "cache_write_1h_tokens": ours.cache_write_hour,
        "output_tokens": ours.output,
        "input_image_tokens": ours.image_input,
        "input_audio_tokens": ours.audio_input + ours.audio_cached,
        "cache_audio_read_tokens": ours.audio_cached,
        "output_image_tokens": ours.image_output,
        "output_audio_tokens": ours.audio_output,
        "web_searches": ours.searches,
    }
    assert {name: vars(extracted).get(name) or 0 for name in expected} == expected


def test_usage_adds_up():
    assert sum_usage([Usage(1, 2, 3), None, Usage(1, pictures=2)]) == Usage(2, 2, 3, pictures=2)
    assert sum_usage([]) is None


NAMES = st.sampled_from([*_NAMES, *_PARTS, "usage", "iterations", "type", "modality", "billed_units"])
VALUES = st.recursive(
    st.none() | st.integers(-5, 2000) | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=8),
    max_leaves=15,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(NAMES, VALUES, max_size=10))
def test_parts_never_outgrow_their_whole(report):
    usage = parse_usage(report) or Usage()
    assert all(type(count) is int and 0 <= count < 2**63 for count in usage)
    assert usage.cache_write_hour <= usage.cache_write <= usage.input
    assert usage.image_input + usage.audio_input <= usage.input
    assert usage.image_output + usage.audio_output <= usage.output
