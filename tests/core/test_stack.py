"""A variable names a chat only while it is in use."""

import sys

from botweir.hosts import stack


def named():
    return stack.named_group([sys._getframe(1)])


def kind():
    frames = [sys._getframe(1)]
    return stack.is_serving(frames), stack.takes_jobs(frames)


def test_what_a_loop_leaves_behind_names_no_chat():
    seen = []
    for group_id in (1, 2):
        for _ in range(1):
            seen.append(named())
        assert group_id
    seen.append(named())
    group_id = 3
    for _ in range(1):
        seen.append(named())
    assert seen == ["1", "2", "", "3"]


def test_nor_does_the_round_before():
    jobs, seen = [1, 2], []
    while jobs:
        seen.append(named())
        group_id = jobs.pop(0)
        seen.append(named())
    assert (seen, group_id) == (["", "1", "", "2"], 2)


def test_a_worker_is_told_from_a_loop_of_tries():
    tries, jobs = 0, [1]
    while tries < 1:
        tries += 1
        assert kind() == (False, False)
    while True:
        assert {}.get("key", kind()) == (True, False)
        break
    while len(jobs) > 0:
        jobs.pop(0)
        assert kind() == (True, True)
