"""The manual's examples, so that tests run the very text that readers see."""

import re
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]


def blocks(page):
    """The language and text of each fenced block on a page such as "docs/library.md"."""
    found = re.findall(
        r"^ *```(\w*)\n(.*?)^ *```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    return [(language, dedent(text)) for language, text in found]


def examples(page, language):
    return [text for written_in, text in blocks(page) if written_in == language]
