"""Lazybot's application.yaml, as Spring reads it."""

import pytest

from botweir.common.text import BotweirError
from botweir.importers import lazybot
from tests.support.docs import examples

CAPACITY = "rate-limit:\n  capacity: {}\n"
PROFILE = "---\nspring.config.activate.on-profile: {}\n" + CAPACITY


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.delenv("SPRING_PROFILES_ACTIVE", raising=False)

    def read(text, profiles=None, **siblings):
        for profile, content in siblings.items():
            (tmp_path / f"application-{profile}.yml").write_text(content)
        path = tmp_path / "application.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return lazybot.read(path, profiles)

    return read


def test_the_manuals_example(read):
    assert read(examples("docs/switching-over.md", "yaml")[0]).values == {
        "http_limit": {"enabled": True, "capacity": 30, "refill": 10},
        "event_limit": {"enabled": True, "rate": "5", "capacity": 20, "await_task": False, "timeout_ms": 50},
        "send_limit": {"enabled": True, "rate": "5", "capacity": 20},
    }


@pytest.mark.parametrize(
    "text",
    [
        "rate-limit.capacity: 7",
        "rateLimit: {capacity: '7'}",
        "RATE_LIMIT:\r\n  Capacity: 7  # burst\r\n",
        "# 限流\nrate-limit.capacity: 7".encode("gbk"),
        "# 限流\nrate-limit.capacity: 7".encode("utf-16"),
        "---\nrate-limit.capacity: 7\n---\n".encode("utf-8-sig"),
        "base: &base {capacity: 7}\nrate-limit:\n  <<: *base\n",
        "db.password: ${SECRET}\n" + CAPACITY.format("${NO_SUCH_VARIABLE:7}"),
        "bot.burst: 7\n" + CAPACITY.format("${NO_SUCH_VARIABLE:${bot.burst}}"),
        CAPACITY.format("${LAZYBOT_BURST:1}"),
        "version: @project.version@\nspring.profiles.active: @env@\n" + CAPACITY.format(7),
        CAPACITY.format(1) + "---\n" + CAPACITY.format(7),
        CAPACITY.format(7) + PROFILE.format("dev", 1),
        "spring.profiles.active: [x, prod]\n" + PROFILE.format("prod", 7) + PROFILE.format("dev", 1),
        CAPACITY.format(1) + PROFILE.format("'!dev & default'", 7),
        "spring.profiles: {active: live, group.live: [prod]}\n" + PROFILE.format("dev | prod", 7),
        "spring.profiles.active: prod\n---\nspring.profiles: prod\n" + CAPACITY.format(7),
    ],
)
def test_ways_of_writing_one_value(read, monkeypatch, text):
    monkeypatch.setenv("LAZYBOT_BURST", "7")
    assert read(text).values == {"http_limit": {"capacity": 7}}


def test_relaxed_names_and_switches(read):
    found = read("shiro.limiter: {await-task: off, enable: on, enabled: no}")
    assert found.values == {
        "event_limit": {"await_task": False, "enabled": True},
        "send_limit": {"enabled": True},
    }
    assert "shiro.limiter.enabled" in found.notes[0].en


def test_a_limiter_that_was_off_switches_none_of_ours_off(read):
    found = read("rate-limit: {capacity: 7}\nshiro.limiter: {enable: no, rate: 900}")
    assert found.values == {"http_limit": {"capacity": 7}}
    assert "event_limit, send_limit" in found.notes[0].en


def test_the_active_profiles_own_file_wins(read):
    text = "spring.profiles.active: prod\nrate-limit: {capacity: 1, refill: 2}"
    files = {"prod": CAPACITY.format(7), "dev": CAPACITY.format(9)}
    assert read(text, **files).values == {"http_limit": {"capacity": 7, "refill": 2}}
    assert read(text, "dev").values == {"http_limit": {"capacity": 9, "refill": 2}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CAPACITY.format("many"), "rate-limit.capacity: 'many' is not a number"),
        (CAPACITY.format(0), "rate-limit.capacity: must be at least 1"),
        (CAPACITY.format("[1, 200]"), "rate-limit.capacity"),
        (CAPACITY.format("${NO_SUCH_VARIABLE}"), "NO_SUCH_VARIABLE"),
        (CAPACITY.format("${rate-limit.capacity}"), "without end"),
        ("a: 1\n---\nrate-limit:\n\tcapacity: 1", "line 4"),
        ("spring.profiles.active: @env@\n" + PROFILE.format("prod", 7), "--profile"),
        (PROFILE.format("(a | b) & c", 7), "--profile"),
        ("server.port: 8080", "no key of rate-limit"),
        ("", "no key of rate-limit"),
    ],
)
def test_what_cannot_be_read_names_the_file_and_the_cause(read, text, cause):
    with pytest.raises(BotweirError) as raised:
        read(text)
    assert "application.yaml" in raised.value.text.en
    assert cause in raised.value.text.en
