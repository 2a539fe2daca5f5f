"""The plugin's config file, edited by hand, before AstrBot reads it."""

import pytest

from botweir.common.problems import Problems
from botweir.hosts.astrbot.config_file import LAST_GOOD, PLUGIN, ConfigFile

GOOD = b'{"monthly_budget": "200"}'


def load(data, typed):
    """What AstrBot then finds in the file, and what the admins are told."""
    path, good = data / "config" / f"{PLUGIN}_config.json", data / "plugin_data" / PLUGIN / LAST_GOOD
    for file, content in ((path, typed), (good, GOOD)):
        file.parent.mkdir(parents=True)
        file.write_bytes(content)
    ConfigFile(data / "plugins" / PLUGIN).report(problems := Problems())
    return path.read_bytes(), "".join(text.en for text in problems.urgent.values())


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (b'{"monthly_budget": "100", "monthly_budget": ""}', "'monthly_budget' appears twice"),
        (b'{"montly_budget": "100"}', "did you mean monthly_budget?"),
        ('{"monthly_budget\u200b": "100"}'.encode(), "did you mean monthly_budget?"),
        (b'{"event_limit": {"Rate": "1"}}', "did you mean rate?"),
        ('{\n"monthly_budget"："100"}'.encode(), "line 2"),
        ('{"block_message": "额度用完了"}'.encode("gbk"), "save it as UTF-8"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        (b'{"event_limit": 3}', "should be a set of keys and values"),
        (b"", "line 1"),
    ],
)
def test_a_slip_keeps_the_last_good_settings_and_what_was_typed(tmp_path, typed, cause):
    found, told = load(tmp_path, typed)
    assert (found, cause in told) == (GOOD, True), told
    assert next(tmp_path.glob("config/*.broken")).read_bytes() == typed


@pytest.mark.parametrize(
    "typed", [b'\xef\xbb\xbf{\r\n\t"monthly_budget": 100}', b'{"from_a_later_release": 1}']
)
def test_a_file_that_astrbot_reads_as_meant_is_left_alone(tmp_path, typed):
    assert load(tmp_path, typed) == (typed, "")
