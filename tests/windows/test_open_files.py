"""Files that an editor or a virus scanner has open, which Windows does not let others replace."""

import _winapi
import asyncio

import pytest

from botweir.common.atomic import move
from botweir.common.problems import Problems
from botweir.settings.file import SettingsFile, read
from tests.support.qq import until


@pytest.fixture
def path(tmp_path):
    (tmp_path / "botweir.yaml").write_bytes(b"daily_token_limit: 1\r\n")
    return tmp_path / "botweir.yaml"


async def test_settings_are_saved_while_another_program_has_them_open(path, tmp_path):
    file = SettingsFile(path, tmp_path / "data")
    file.start()
    with path.open("rb"):
        await file.save({"daily_token_limit": 2})
    assert read(path).daily_token_limit == 2
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["botweir.yaml", "data"]


async def test_an_edit_is_applied_once_the_editor_lets_go_of_the_file(path, tmp_path):
    file, applied, problems = SettingsFile(path, tmp_path / "data"), [], Problems()
    file.start()
    path.write_bytes(b"daily_token_limit: 2\r\n")
    alone = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    watch = asyncio.create_task(file.watch(applied.append, problems))
    await until(lambda: problems.current)
    _winapi.CloseHandle(alone)
    await until(lambda: not problems.current)
    watch.cancel()
    assert [settings.daily_token_limit for settings in applied] == [2]


def test_a_move_outlasts_a_virus_scanners_look(path, monkeypatch):
    with path.open("rb") as scanned:
        monkeypatch.setattr("time.sleep", lambda _: scanned.close())
        move(path, path.with_suffix(".moved"))
    assert [entry.suffix for entry in path.parent.iterdir()] == [".moved"]
