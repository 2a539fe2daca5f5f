"""What holds for every page of the manual, in both languages."""

import re

import pytest
from ruamel.yaml import YAML

from botweir.settings.parse import parse
from botweir.settings.reference import pages
from tests.support.docs import ROOT, blocks, examples

PAGES = sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
CHINESE = [page for page in PAGES if page.endswith(".zh-CN.md")]
# A key that only another program's file has.
NOT_OUR_SETTINGS = re.compile(r"^(shiro|services):", re.MULTILINE)


def prose(path):
    return re.sub(r"^ *```.*?^ *```", "", path.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """Each relative link, as the file and the anchor that it leads to."""
    path = ROOT / page
    found = re.findall(r"""(?:\]\(|(?:src|href)=")(?!\w+:)([^)"#]*)#?([^)"]*)""", prose(path))
    return [((path.parent / file).resolve() if file else path, anchor) for file, anchor in found]


def anchors(path):
    """Those written out, and those that GitHub makes of headings."""
    text = prose(path)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    made = {re.sub(r"<.*?>|[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}
    return made | set(re.findall(r'<a id="(.*?)">', text))


def code(page):
    """A page's examples without their comments, which are translated."""
    comment = re.compile(r"(^|\s)#(\s.*)?$")
    return [
        (language, [kept for line in text.splitlines() if (kept := comment.sub("", line).rstrip())])
        for language, text in blocks(page)
    ]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [
        (file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)
    ] == []


@pytest.mark.parametrize("page", PAGES)
def test_settings_examples_are_valid(page):
    for text in examples(page, "yaml"):
        if not NOT_OUR_SETTINGS.search(text):
            parse(YAML(typ="safe").load(text))


@pytest.mark.parametrize("page", CHINESE)
def test_twins_have_the_same_examples(page):
    assert code(page) == code(page.replace(".zh-CN", ""))


@pytest.mark.parametrize("page", CHINESE)
def test_twins_lead_to_each_other_and_chinese_pages_to_chinese_ones(page):
    english = page.replace(".zh-CN", "")
    assert (links(english)[0][0], links(page)[0][0]) == (ROOT / page, ROOT / english)
    assert [
        file.name for file, _ in links(page)[1:] if file.with_suffix(f".zh-CN{file.suffix}").exists()
    ] == []


@pytest.mark.parametrize("page", pages())
def test_the_settings_reference_is_current(page):
    assert (ROOT / page).read_text("utf-8") == pages()[page]


def test_the_readme_works_in_astrbot_which_serves_none_of_its_files():
    text = prose(ROOT / "README.md")
    steps = re.findall(r"^\d\. .*", "\n".join(text.splitlines()[:10]), re.MULTILINE)
    assert "botweir 仪表盘" in steps[0] and "](" not in "".join(steps)
    # A browser draws nothing for a missing picture only if it has no alternative text.
    assert set(re.findall(r"!\[(.*?)\]", text)) == {""}
