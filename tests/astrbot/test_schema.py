import json
import tomllib

import pytest
from ruamel.yaml import YAML

from botweir.hosts.astrbot.schema import files, to_form
from botweir.settings.model import Settings
from botweir.settings.parse import SettingsError, dump, parse
from tests.support.astrbot import OLDEST
from tests.support.docs import ROOT

METADATA = YAML(typ="safe").load(ROOT / "metadata.yaml")


@pytest.mark.parametrize("path", files())
def test_generated_file_matches_the_model(path):
    assert (ROOT / path).read_text("utf-8") == files()[path], "run: python -m botweir.hosts.astrbot.schema"


def test_metadata_has_the_version_of_the_package_and_the_oldest_tested_astrbot():
    assert (
        METADATA["version"]
        == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    )
    assert METADATA["astrbot_version"] == f">={OLDEST}", "an upper bound would switch every limit off"


def test_the_market_lists_what_the_webui_shows():
    shown = json.loads(files()[".astrbot-plugin/i18n/zh-CN.json"])["metadata"]
    assert {key: METADATA[key] for key in shown} == shown
    assert tuple(METADATA["support_platforms"]) == Settings().qq_platform_names


def test_an_untouched_form_gives_the_defaults():
    assert parse(to_form({})) == Settings()


def test_settings_survive_the_form():
    group = {"group_id": 1, "daily_token_limit": "50万", "only_at_bot_llm": True, "context_limit_05": False}
    settings = parse(
        {
            "groups": [group],
            "budgets": [{"scope": "global", "unit": "cost", "limit": "0.1"}],
            "prices": [{"model": "m", "input": "0.07", "output": 3}],
            "commands": [{"name": "bp", "capacity": 3, "refill_period": 0.5}],
        }
    )
    assert parse(to_form(dump(settings))) == settings


def test_an_empty_group_limit_inherits():
    [row] = to_form({"groups": [{"group_id": 1}]})["groups"]
    assert (row["daily_token_limit"], row["__template_key"]) == ("", "group")
    assert parse({"groups": [row]}).groups[0].daily_token_limit is None


def test_the_form_hides_no_mistake():
    with pytest.raises(SettingsError, match="limited_groups"):
        parse(to_form({"limited_groups": [True]}))
    with pytest.raises(SettingsError, match="daily_token_limt"):
        parse(to_form({"groups": [{"group_id": 1, "daily_token_limt": 5}]}))
