"""The words that operators see: one word for one thing, and Chinese wherever there is English."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from botweir.common.units import PURPOSES
from botweir.hosts.astrbot.schema import files

ROOT = Path(__file__).parent.parent
CHINESE = re.compile("[\u4e00-\u9fff]")


def botweir(*arguments):
    command = [sys.executable, "-X", "utf8", "-m", "botweir", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_the_list_of_commands_explains_each_in_chinese():
    listed = botweir("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    entries = re.split(r"\n(?=  \w)", listed)
    assert len(entries) == 7 and all(CHINESE.search(entry) for entry in entries)


def test_a_mistyped_flag_is_explained_in_chinese():
    ended = botweir("serve", "--prot", "1")
    assert ended.returncode == 2 and "--prot" in ended.stderr and "查看用法" in ended.stderr


@pytest.mark.parametrize(
    ("locale", "label"), [("zh-CN", "每个群里的每个人"), ("en-US", "Each member of each group")]
)
def test_astrbots_form_has_words_for_choices(locale, label):
    made = {path: json.loads(text) for path, text in files().items()}
    options = made["_conf_schema.json"]["budgets"]["templates"]["budget"]["items"]["scope"]["options"]
    words = made[f".astrbot-plugin/i18n/{locale}.json"]["config"]["budgets"]["templates"]["budget"]["scope"]
    assert dict(zip(options, words["labels"], strict=True))["member"] == label


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_dashboards_reports_name_purposes_as_the_forms_do(language):
    source = (ROOT / f"web/src/i18n/{language}.ts").read_text("utf-8")
    block = source.partition("purposes: words({")[2].partition("})")[0]
    assert dict(re.findall(r'(\w+): "(.*)"', block)) == {
        purpose: text.pick(language).capitalize() for purpose, text in PURPOSES.items()
    }


# Words that the product does not use, and what it says in their place.
OTHER_WORDS = {
    "供应商": "服务商, or 模型提供商 for AstrBot's providers",
    "上游": "服务商",
    "QQ 端": "协议端",
    "QQ 客户端": "协议端",
    "限额": "上限",
    "绘图": "画图",
    "宿主": "机器人",
}


def test_one_chinese_word_for_one_thing():
    patterns = ("*.md", "docs/*.md", "src/**/*.py", "web/src/i18n/*.ts")
    texts = {path: path.read_text("utf-8") for pattern in patterns for path in ROOT.glob(pattern)}
    found = [
        f"{path.relative_to(ROOT)}: write {better} for {word}"
        for path, text in texts.items()
        for word, better in OTHER_WORDS.items()
        if word in text
    ]
    assert not found
