"""The examples in the relay's guide and reference."""

import re
import shlex

import pytest
from ruamel.yaml import YAML

from tests.relay.station import event, passed
from tests.support.docs import ROOT, examples
from tests.support.gateway import Gateway
from tests.support.qq import until

GUIDE, PAGE = "docs/relay.md", "docs/reference/relay.md"
SERVES = [line for page in ("docs/gateway.md", GUIDE) for line in examples(page, "sh") if " serve " in line]


@pytest.mark.parametrize("line", SERVES)
async def test_the_commands_connect(station, line):
    arguments = shlex.split(re.sub(r"ws://127.0.0.1:(\d+)", rf"{station.far_url}/\1", line))[3:]
    arguments = arguments[: arguments.index("--llm")]
    async with Gateway(arguments=arguments) as gateway:
        station.url = gateway.ws_url
        near, far = await station.dial("/2" if line.count("--qq") == 2 else "")
        assert arguments[-1].endswith(far.request.path)
        qq, bot = (far, near) if "--qq" in line else (near, far)
        await qq.post(event("hello"))
        await until(lambda: bot.messages == ["hello"])


async def test_the_guide_limits_a_command(station):
    [settings] = examples(GUIDE, "yaml")
    station.configure(**YAML(typ="safe").load(settings))
    qq, bot = await station.connect()
    first, again, other = (event(text, 900001, 7) for text in ("/bp", "/bp", "/bpm"))
    assert await passed(qq, bot, first, again, other) == [first, other]


async def test_the_table_of_messages(station):
    [settings] = examples(PAGE, "yaml")
    station.configure(**YAML(typ="safe").load(settings))
    rows = re.findall(
        r"^\| `(.+?)` \| (`bp`|another command|wake word) \|", (ROOT / PAGE).read_text("utf-8"), re.MULTILINE
    )
    assert len(rows) == 8
    qq, bot = await station.connect()
    for user, (message, meaning) in enumerate(rows, 100):
        first, second = event(message, 900001, user), event("/bp", 900001, user)
        expected = {"`bp`": [first], "another command": [first, second], "wake word": [second]}[meaning]
        assert await passed(qq, bot, first, second) == expected, message
