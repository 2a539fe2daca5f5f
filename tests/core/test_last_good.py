"""A mistake in settings changes nothing, and a save from the dashboard deletes nothing that was typed."""

import json
from pathlib import Path

import pytest

from botweir.common.problems import Problems
from botweir.common.text import BotweirError
from botweir.hosts.astrbot.form import Form
from botweir.settings.file import SettingsFile, read
from botweir.settings.parse import dump, parse

ROWS = [{"group_id": "1"}, {"group_id": "2", "daily_token_limit": "lots"}, {"group_id": "3"}]
# Written by 0.1.0, from a form with `daily_token_limit: 5`.
RELEASED_COPY = Path(__file__).with_name("last-good-settings.json")


class Config(dict):
    """As AstrBot hands it to a plugin."""

    save_config = dict.update


def opened(folder, **typed):
    """The form, the settings that it puts in force, and what it reports."""
    form, applied, problems = Form(Config(typed), folder, lambda: None), [], Problems()
    form.follow(applied.append, problems)
    return form, applied[-1], problems.urgent.get("settings")


def changes(running, **values):
    after = dump(parse(dump(running) | values))
    return {key: after[key] for key in values}


def test_a_mistake_keeps_the_last_good_settings(tmp_path):
    _, good, problem = opened(tmp_path, daily_token_limit=5)
    assert problem is None
    _, kept, problem = opened(tmp_path, daily_token_limit=9, refresh_time="soon")
    assert kept == good
    assert "refresh_time" in problem.en


def test_the_copy_that_the_first_release_left_still_opens(tmp_path):
    (tmp_path / "last-good-settings.json").write_bytes(RELEASED_COPY.read_bytes())
    assert opened(tmp_path, refresh_time="soon")[1].daily_token_limit == 5


@pytest.mark.parametrize("copy", [b"", b'{"daily_tok', b"[]"])
def test_with_no_last_good_settings_only_the_mistakes_are_dropped(tmp_path, copy):
    (tmp_path / "last-good-settings.json").write_bytes(copy)
    _, running, problem = opened(
        tmp_path,
        daily_token_limit=5,
        refresh_time="soon",
        over_limit_policy={"action": "?", "fallback_token_limit": 7},
        groups=[{"group_id": 1, "daily_token_limit": "x", "remark": "a"}, {"remark": "no id"}, 3],
    )
    assert (running.daily_token_limit, running.over_limit_policy.fallback_token_limit) == (5, 7)
    assert [(row.remark, row.daily_token_limit) for row in running.groups] == [("a", None)]
    assert "groups[0].daily_token_limit" in problem.zh and "defaults" in problem.en


@pytest.mark.parametrize("typed", [{"groups": ROWS}, {"groups": ROWS[:1], "refresh_time": "soon"}])
async def test_a_save_that_would_delete_rows_in_the_form_is_refused(tmp_path, typed):
    opened(tmp_path)
    form, running, _ = opened(tmp_path, **typed)
    before = json.dumps(form.config)
    with pytest.raises(BotweirError, match=r"Nothing was saved.* groups"):
        form.save(changes(running, groups=[{"group_id": "9", "remark": "friends"}]), running)
    assert json.dumps(form.config) == before


async def test_a_save_leaves_the_rest_of_its_section_as_typed(tmp_path):
    opened(tmp_path)
    form, running, _ = opened(tmp_path, groups=ROWS, event_limit={"capacity": "7"})
    form.save(changes(running, event_limit={"rate": 3}), running)
    assert (form.config["event_limit"]["capacity"], len(form.config["groups"])) == ("7", 3)
    assert opened(tmp_path, **form.config)[1].event_limit.rate == 3


async def test_a_save_that_would_delete_rows_just_typed_into_the_file_is_refused(tmp_path):
    (path := tmp_path / "botweir.yaml").write_text("language: en\n")
    file = SettingsFile(path, tmp_path)
    running = file.start()
    path.write_text("groups: [{group_id: 1}]\nevent_limit: {capacity: 7}\n")
    with pytest.raises(BotweirError, match="Nothing was saved"):
        await file.save(changes(running, groups=[{"group_id": "9"}]))
    await file.save(changes(running, event_limit={"rate": 3}))
    saved = read(path)
    assert (len(saved.groups), saved.event_limit.capacity, saved.event_limit.rate) == (1, 7, 3)
