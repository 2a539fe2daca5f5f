"""The manual's examples, so that tests run the very text that readers see."""

import re
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]


def blocks(page, heading=None):
    """The language and text of each fenced block on a page such as "docs/library.md", or in one section."""
    text = (ROOT / page).read_text("utf-8")
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return [(language, dedent(code)) for language, code in found]


def examples(page, language, heading=None):
    return [code for written_in, code in blocks(page, heading) if written_in == language]
