"""Every example in docs/library.md, run as written."""

import ast
import inspect
import re

import httpx
import pytest

from botweir import Caller, Weir
from botweir.asgi import SharedLimitMiddleware
from tests.support.docs import examples
from tests.support.gateway import botweir
from tests.support.llm import MockLLM

PAGE = "docs/library.md"
MONTH, WATCHING, METERING, TRAFFIC, DECORATOR, LIMITER, PACING, MIDDLEWARE, CLOCK = examples(PAGE, "python")
[REFUSAL] = examples("docs/reference/library.md", "json")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def run(example):
    names = {"__name__": "example"}
    result = eval(compile(example, PAGE, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(result):
        await result
    return names


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://bot.test")


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        (LIMITER, r"Try again in [0-7]\.\d s\n"),
        (PACING, r"one\ntwo\nthree\n"),
        (DECORATOR, r"(You rolled a 4\n){3}Try again in \d+ s\n"),
        (TRAFFIC, r"Your best plays\n.*bp.*\d+.*\n"),
    ],
    ids=["limiter", "pacing", "decorator", "traffic"],
)
async def test_what_an_example_prints(example, printed, capsys):
    await run(example)
    assert re.fullmatch(printed, capsys.readouterr().out)


async def test_the_manual_clock():
    clock = (await run(CLOCK))["clock"]
    settings = {"commands": [{"name": "bp", "capacity": 1, "refill_tokens": 1, "refill_period": 600}]}
    async with Weir(settings, clock=clock) as weir:
        assert await weir.cooldowns.check(Caller(1, 7), ["bp"]) is None
        clock.advance(599)
        assert (await weir.cooldowns.check(Caller(1, 7), ["bp"])).retry_after == 1
        clock.advance(1)
        assert await weir.cooldowns.check(Caller(1, 7), ["bp"]) is None


async def test_middleware():
    async with client_of((await run(MIDDLEWARE))["app"]) as client:
        *served, refused = [await client.get("/docs") for _ in range(25)]
        assert {answer.status_code for answer in served} == {200}
        assert refused.text == REFUSAL.strip()
        assert (await client.get("/healthz")).status_code == 404


async def test_shared_middleware_follows_the_settings():
    app = (await run(MIDDLEWARE))["app"]
    async with (
        Weir({"http_limit": {"capacity": 1, "refill": 1}}) as weir,
        client_of(SharedLimitMiddleware(app, weir.traffic.admit_http)) as client,
    ):
        assert [(await client.get("/docs")).status_code for _ in range(2)] == [200, 429]
        weir.configure({"http_limit": {"enabled": False}})
        assert (await client.get("/docs")).status_code == 200


async def test_the_first_call_shows(monkeypatch, tmp_path):
    async with MockLLM() as llm:
        monkeypatch.setenv("OPENAI_BASE_URL", llm.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "mock")
        await run(MONTH)
    code, output = await botweir(*examples(PAGE, "sh")[-1].split()[1:], cwd=tmp_path)
    assert code == 0 and re.search(r"900001 +1,000 ", output), output


async def test_watching(monkeypatch, capsys):
    async with MockLLM() as llm:
        monkeypatch.setenv("OPENAI_BASE_URL", llm.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "mock")
        await run(WATCHING)
        assert llm.billed("gpt-5.4") == 2000
    assert re.fullmatch(r"ok\nok\n402 botweir: .*used up.*\n", capsys.readouterr().out)


async def test_metering(monkeypatch, capsys):
    async with MockLLM() as llm:
        monkeypatch.setenv("OPENAI_BASE_URL", llm.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "mock")
        await (await run(METERING))["llm"].close()
        assert llm.billed("gpt-5-mini") == 2000
    assert re.fullmatch(r"ok\nok\n.*used up.*\n", capsys.readouterr().out)
