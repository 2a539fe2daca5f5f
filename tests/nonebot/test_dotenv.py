"""NoneBot's `.env`, as people type it."""

import json
import subprocess
import sys

from tests.support.gateway import environment

PROGRAM = """
import json, sys, nonebot
from botweir.common.text import BotweirError
from botweir.hosts.nonebot.config import read_config

def read(line):
    with open(".env", "w", encoding="utf-8") as file:
        file.write(line)
    nonebot._driver = None
    nonebot.init(driver="~none", log_level="ERROR")
    try:
        return ", ".join(map(str, read_config().model_dump(mode="json", exclude_defaults=True).values()))
    except BotweirError as error:
        return error.text.en

results = [read(line) for line in json.load(sys.stdin)]
print(json.dumps(results))
"""
RETYPE = "BOTWEIR_CONFIG in .env: the name has invisible characters in it; type it again"
LINES = {
    "BOTWEIR_HTTP_EXEMPT=/a": "['/a/']",
    "BOTWEIR_HTTP_EXEMPT=[“/a”，“/b”]": "['/a/', '/b/']",
    "BOTWEIR_HTTP_EXEMPT=['/a']": "['/a/']",
    "BOTWEIR_HTTP_EXEMPT=\nBOTWEIR_CONFIG=": "",
    "BOTWEIR_CONFIG=\u202a“my.yaml”\u200b": "my.yaml",
    "BOTWEIR_DATA_DIR=2027": "2027",
    "BOTWEIR_ADMIN_TOKEN=123456": "123456",
    "\u200bBOTWEIR_CONFIG=my.yaml": RETYPE,
    "\0".join("BOTWEIR_CONFIG=my.yaml"): RETYPE,
    'BOTWEIR_DATA_DIR="D:\\bot"': (
        "BOTWEIR_DATA_DIR in .env: write a path that has backslashes without double quotes"
    ),
    "BOTWEIR_DASHBOARD_PATH=/": "BOTWEIR_DASHBOARD_PATH in .env: '/' is not a path such as /static",
}


def test_each_line_is_read_as_meant_or_refused_with_its_cause(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        input=json.dumps(list(LINES)).encode(),
        cwd=tmp_path,
        env={name: value for name, value in environment().items() if not name.startswith("BOTWEIR_")},
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout.splitlines()[-1])
    assert [text.partition(", and save")[0] for text in found] == list(LINES.values())
