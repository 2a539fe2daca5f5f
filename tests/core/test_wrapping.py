"""A hook that no longer fits its function is told of, and never breaks the program around it."""

from contextlib import aclosing

import pytest

from botweir.common.problems import Problems
from botweir.common.text import Text
from botweir.hosts.wrapping import Wrappers


def wrapped(function, hook):
    """An object whose `run` is `function` under `hook`, and what the admins are told."""
    owner, problems = type("Stage", (), {"run": function}), Problems()
    Wrappers("Bot", problems).wrap(owner, "run", hook, Text("floods pass", "刷屏限流失效"))
    return owner(), lambda: [text.en for text in problems.current.values()]


async def shout(original, stage, event):
    return (await original(stage, event)).upper()


async def moved(self, context, event): ...
async def fewer(self): ...
def plain(self, event): ...
async def stream(self, event):
    yield


@pytest.mark.parametrize("function", [moved, fewer, plain, stream, staticmethod(moved), None])
def test_a_function_of_another_shape_is_left_alone(function):
    stage, told = wrapped(function, shout)
    assert vars(type(stage))["run"] is function
    [text] = told()
    assert "has changed Stage.run, so floods pass" in text


async def test_added_and_renamed_parameters_keep_the_hook_working():
    async def run(self, message, mark="", *, times=1):
        return (message + mark) * times

    stage, told = wrapped(run, shout)
    assert (await stage.run("a", "b", times=2), told()) == ("ABAB", [])


async def test_another_plugins_plain_wrapper_is_wrapped():
    async def answer(event):
        return event

    def run(*args):
        return answer(args[1])

    run.__module__ = "another_plugin"
    stage, told = wrapped(run, shout)
    assert (await stage.run("a"), told()) == ("A", [])


@pytest.mark.parametrize("fails_first", [True, False])
async def test_after_a_hook_fails_the_original_has_answered_once(fails_first):
    runs = []

    async def run(self, event):
        runs.append(event)
        return "answer"

    async def hook(original, stage, event):
        return event.gone if fails_first else (await original(stage, event)).gone

    stage, told = wrapped(run, hook)
    assert (await stage.run("a"), runs) == ("answer", ["a"])
    [text] = told()
    assert "failed at Stage.run" in text and "floods pass" in text


@pytest.mark.parametrize("fails_at", range(4))
async def test_a_stream_goes_on_whole_after_its_hook_fails(fails_at):
    async def run(self):
        for item in (1, 2, 3):
            yield item

    async def hook(original, stage):
        if not fails_at:
            raise AttributeError
        async with aclosing(original(stage)) as items:
            async for item in items:
                if item == fails_at:
                    raise AttributeError
                yield item

    stage, told = wrapped(run, hook)
    assert ([item async for item in stage.run()], len(told())) == ([1, 2, 3], 1)


async def test_the_programs_own_errors_pass_and_are_no_news():
    async def run(self, event):
        raise KeyError(event)

    stage, told = wrapped(run, shout)
    with pytest.raises(KeyError):
        await stage.run("a")
    assert told() == []
