"""The plugin in a bot with no HTTP server and no OneBot adapter, and the manual's examples."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import examples
from tests.support.gateway import environment
from tests.support.nonebot import NoneBot


def run_bare_bot(folder, settings=None):
    if settings:
        (folder / "botweir.yaml").write_text(settings, "utf-8")
    command = [sys.executable, Path(__file__).with_name("bare_bot.py")]
    result = subprocess.run(
        command, cwd=folder, env=environment(), capture_output=True, encoding="utf-8", timeout=180
    )
    return result.returncode, result.stdout + result.stderr


def test_it_loads_with_no_configuration(tmp_path):
    code, log = run_bare_bot(tmp_path)
    assert (code, "Traceback" in log) == (0, False), log
    assert "It has no dashboard" in log
    assert log.count("to 1: charged paper:1") == 2
    assert [path.name for path in tmp_path.iterdir()] == ["botweir-data"]


def test_another_adapter_gets_budgets_and_alerts(tmp_path):
    _, log = run_bare_bot(tmp_path, "qq_platform_names: [paper]\nblock_message: spent\n")
    assert (log.count("to 1: charged"), log.count("to 1: spent")) == (1, 1), log
    assert "to root: [botweir]" in log


def test_another_adapter_is_paced(tmp_path):
    _, log = run_bare_bot(tmp_path, "send_limit: {rate: 0.3, capacity: 1, max_wait_seconds: 0}\n")
    assert log.count("to 2: news") == 1, log
    assert (log.count("to 1: charged"), "botweir dropped this message" in log) == (1, True), log


def test_a_mistake_at_the_first_start_stops_the_bot(tmp_path):
    code, log = run_bare_bot(tmp_path, "daily_token_limit: plenty\n")
    assert (code, "daily_token_limit" in log, "Traceback" in log) == (1, True, False), log


@pytest.mark.parametrize("line", ['BOTWEIR_HTTP_EXEMPT=["/"]', "BOTWEIR_DAILY_TOKEN_LIMIT=5000"])
def test_so_does_a_mistake_in_dotenv(tmp_path, line):
    (tmp_path / ".env").write_text(f"BOTWEIR_CLIENT_KEY=for-a-gateway\n{line}\n")
    code, log = run_bare_bot(tmp_path)
    assert (code, line.partition("=")[0] in log.upper(), "Traceback" in log) == (1, True, False), log
    assert "CLIENT_KEY" not in log


def test_a_decorator_above_the_handler_is_refused(tmp_path):
    program = """
import nonebot
nonebot.init(driver="~none")

@nonebot.require("nonebot_plugin_botweir").rate_limit(1, 1, 60)
@nonebot.on_command("roll").handle()
async def _(): ...
"""
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment(), capture_output=True
    )
    assert b"put @rate_limit below" in result.stderr


async def test_the_guide():
    [settings], [dotenv], [toml] = (examples("docs/nonebot.md", kind) for kind in ("yaml", "dotenv", "toml"))
    plugins = {"sample": Path(__file__).with_name("sample_plugin.py")}
    bot = NoneBot(settings, plugins=plugins, dotenv=dotenv)
    (bot.root / "pyproject.toml").write_text(toml, "utf-8")
    program = bot.root / "bot.py"  # loads its plugins as `nb run` does
    loading = 'load_plugin("nonebot_plugin_botweir")', 'load_from_toml("pyproject.toml")'
    program.write_text(program.read_text("utf-8").replace(*loading), "utf-8")
    async with bot:
        assert f"botweir's dashboard is at {bot.dashboard}" in bot.log()
        assert await bot.tell(1, 7, "hello") == ["ok"]
        [month] = await bot.tell(1, 10001, "/quota month", at=False)
        assert "1,000 token" in month and "/200.00 CNY" in month


async def test_the_reference():
    page = "docs/reference/nonebot.md"
    [settings], [dotenv] = examples(page, "yaml"), examples(page, "dotenv")
    plugin = "\n".join(examples(page, "python"))
    async with NoneBot(settings, plugins={"manual": plugin}, dotenv=dotenv) as bot:
        for command, capacity in (("/roll", 3), ("/draw", 1), ("/stream", 2)):
            answers = [await bot.tell(1, 1, command) for _ in range(capacity + 1)]
            assert ["cooling down" in answer for [answer] in answers] == [False] * capacity + [True]
        assert await bot.tell(1, 1, "hello") == ["ok"]
        bot.dashboard = f"{bot.url}/guard/"
        [group] = (await bot.admin("usage"))["groups"]
        assert group["used_tokens"] == bot.llm.billed() == 3000
