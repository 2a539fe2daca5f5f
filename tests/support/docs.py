"""The manual's examples, so that tests run the very text that readers see."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page, language):
    """The fenced blocks in `language` on a page such as "docs/library.md"."""
    text = (ROOT / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
