import re

import pytest
from ruamel.yaml import YAML

from botweir import Caller, Weir
from tests.support.docs import ROOT, examples
from tests.support.weirs import spend

PAGES = sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", ["README.md", "README.zh-CN.md"])
async def test_the_settings_example(page, tmp_path):
    [block] = examples(page, "yaml")
    async with Weir(YAML(typ="safe").load(block), tmp_path) as weir:
        assert await spend(weir, tokens=200_000, model="deepseek-flash") == "deepseek-flash"
        assert await spend(weir, model="deepseek-flash") == "spent"
        assert [await weir.cooldowns.check(Caller(1, 7), ["bp"]) is None for _ in range(4)].count(True) == 3


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / page).read_text("utf-8"))
    assert [target for target in targets if not (ROOT / page).parent.joinpath(target).exists()] == []
