"""Each admin gets each alert once, or the dashboard says why not."""

import pytest

from botweir.common.text import Text
from tests.support.weirs import RecordingHost


@pytest.fixture
def ways(monkeypatch):
    """Each admin's accounts."""
    ways = {}
    monkeypatch.setattr(RecordingHost, "admins", lambda _: list(ways))
    monkeypatch.setattr(RecordingHost, "ways_to", lambda _, admin: ways[admin])
    return ways


class Account:
    def __init__(self, works=True):
        self.works, self.tried = works, []

    async def __call__(self, message):
        self.tried.append(message.removeprefix("[botweir] "))
        if not self.works:
            raise RuntimeError("not a friend")
        return True


async def alert(weir, words):
    weir.problems.report(words, Text(words, words), urgent=True)
    await weir.alerts.deliver()


async def wait(weir, clock, minutes):
    for _ in range(minutes):
        clock.advance(60)
        await weir.alerts.deliver()


async def test_a_refused_alert_is_retried_shown_and_given_up(start, clock, ways):
    ways |= {"1": [Account(False), Account(), Account()], "2": [Account(False)]}
    weir = await start()
    await alert(weir, "one")
    assert "alerts/2" in weir.problems.current and "alerts/1" not in weir.problems.current
    await wait(weir, clock, 20)
    assert [account.tried for account in ways["1"] + ways["2"]] == [["one"], ["one"], [], ["one"] * 3]
    ways["2"] = [Account()]
    await alert(weir, "two")
    assert ways["2"][0].tried == ["two"] and "alerts/2" not in weir.problems.current
    assert not (weir.data_dir / "unsent-alerts.json").exists()


async def test_an_admin_whose_account_connects_later_is_told_also_after_a_restart(start, ways):
    ways |= {"1": [Account()], "2": []}
    await alert(await start(), "one")
    weir = await start()
    ways["2"] = [Account()]
    await weir.alerts.deliver()
    assert ways["1"][0].tried == ways["2"][0].tried == ["one"]


async def test_an_alert_that_nobody_has_read_waits_and_is_shown_as_a_problem(start, clock, ways):
    ways |= {"1": [], "2": []}
    weir = await start()
    await alert(weir, "one")
    assert list(weir.problems.current) == ["one"]
    await wait(weir, clock, 10)
    assert list(weir.problems.current) == ["one", "alerts/1", "alerts/2"]
    ways["1"] = [Account()]
    await wait(weir, clock, 2)
    assert ways["1"][0].tried == ["one"] and not (weir.data_dir / "unsent-alerts.json").exists()
    del ways["2"]
    await weir.alerts.deliver()
    assert list(weir.problems.current) == ["one"]


async def test_an_urgent_problem_needs_no_store(start, monkeypatch):
    weir = await start(alerts={"daily_summary": True})

    async def broken(*_):
        raise OSError("the store is broken")

    monkeypatch.setattr(weir.once, "first", broken)
    weir.problems.report("calm", Text("calm", "calm"))
    for _ in range(2):
        with pytest.raises(OSError, match="broken"):
            await alert(weir, "help")
    assert weir.host.told == ["[botweir] help"]


async def test_alerts_that_the_first_release_left_unsent_are_delivered(start):
    weir = await start()
    await weir.close()
    left = '{"version":1,"texts":[{"en":"kept","zh":"保留"}]}'
    (weir.data_dir / "unsent-alerts.json").write_text(left, "utf-8")
    weir = await start(language="en")
    await weir.alerts.deliver()
    assert weir.host.told == ["[botweir] kept"]
