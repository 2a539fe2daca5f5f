"""botweir.yaml from a Chinese keyboard, Notepad or a web page means what the clean file means."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from botweir.settings.document import Document
from botweir.settings.file import SettingsFile
from botweir.settings.tidy import tidy

CLEAN = """\
monthly_budget: 200
refresh_time: "04:30"
admins:
  - 10001
  - 10002
groups:
  - {group_id: "900001", daily_token_limit: 5M, remark: 水群}
  - group_id: 900002
    daily_token_limit: 1000
budgets:
  - scope: plugin
    plugins: [draw, paint]
    limit: 3
commands:
  - name: 签到
    capacity: 1
    refill_period: 60
over_limit_policy:
  fallback_provider_id: cheap
"""
SLIPS = {
    "full-width colon": (": ?", "："),
    "no space after a colon": (": ", ":"),
    "no space after a dash": ("- (?=1)", "-"),
    "full-width comma": (", ", "，"),
    "curly quotes": ('"(.*?)"', r"“\1”"),
    "curly quotes around a name": ("(签到|draw|cheap)", r"“\1”"),
    "full-width brackets": (r"\[(.*)\]", r"【\1】"),
    "full-width braces": ("{(.*)}", r"｛\1｝"),
    "no-break spaces": (" ", "\u00a0"),
    "full-width indent": ("  ", "\u3000"),
    "tab after a colon": (": ", ":\t"),
    "tab at the end": ("$", "\t"),
    "zero-width space first": ("^", "\u200b"),
    "zero-width space last": ("$", "\u200b"),
    "zero-width space in a name": ("(签到|draw|cheap)", "\u200b\\1"),
    "comment with no space": ("$", "#注释"),
    "comment after a full-width space": ("$", "\u3000# 注释"),
    "comment with slashes": (r"(?<=\w)$", " // 注释"),
}


def meaning(text):
    return Document(Path("botweir.yaml"), text.encode()).settings()


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_on_every_line_changes_nothing(slip):
    typed = re.sub(*SLIPS[slip], CLEAN, flags=re.MULTILINE)
    assert typed != CLEAN
    assert meaning(typed) == meaning(CLEAN)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.tuples(*(st.sampled_from(list(SLIPS.values())) for _ in CLEAN.splitlines())))
def test_nor_does_another_slip_on_each(slips):
    lines = (re.sub(*slip, line) for slip, line in zip(slips, CLEAN.splitlines(), strict=True))
    assert meaning("\r\n".join(lines)) == meaning(CLEAN)


def test_a_tab_indents_and_prefixes_may_share_a_line():
    found = meaning("event_limit:\n\trate: 5\n\tcapacity: 6\ncommand_prefixes: [/，!, ，]\n")
    assert (found.event_limit.capacity, found.command_prefixes) == (6, ("/", "!", "，"))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "# 说明：limit：5，\u3000name：x\t\n",
        "block_message: 提示：\u3000发送#帮助，limit：{limit} // 👨\u200d💻\n",
        "block_message: |\n  limit：{limit}\t\n\n  -发送#帮助\n",
        "block_message: 第一行\n  发送#帮助\n",
        'groups: [{group_id: 1, remark: "a，limit：5\u3000#号"}]  # 注释，limit：5\n',
        '{\n  "block_message": "发送#帮助",\n  "admins": []\n}\n',
        "budgets:\n  - models:\n      - qwen:7b\n    limit:\n      -1\n",
        "---\nlimited_groups:\n  - -1001234567890\nstore: redis://host\n",
    ],
)
def test_good_yaml_stays_as_it_is(text):
    assert tidy(text) == text


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.text("a中 #/，、：:\"'“{[｝\\\u3000\u200b", max_size=8), st.sampled_from([None, 2]))
def test_quoted_text_stays_whatever_it_holds(text, indent):
    values = {"block_message": text, "wake_words": [text], "groups": [{"remark": text}]}
    written = json.dumps(values, ensure_ascii=False, indent=indent)
    assert tidy(written) == written


async def test_a_save_from_the_dashboard_keeps_the_comments(tmp_path):
    (path := tmp_path / "botweir.yaml").write_bytes(
        "monthly_budget：200#每月：元\r\nlanguage:en\r\n".encode()
    )
    file = SettingsFile(path, tmp_path)
    file.start()
    await file.save({"monthly_budget": "300"})
    assert path.read_bytes().decode() == "monthly_budget: 300 #每月：元\r\nlanguage: en\r\n"
