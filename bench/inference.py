"""The CPU time that finding a call's caller takes, with 1,000 groups in mid-conversation.

Each question follows two lines of talk, and 500 calls are running. A figure is the mean of 2,000 calls, from
reading the request to noting the reply, in the middle one of three rounds.
"""

import random
import statistics
import time

from bench.report import table
from botweir import Caller
from botweir.guard.chat.message import Message
from botweir.hosts.gateway.inference.matcher import Matcher
from botweir.hosts.gateway.inference.words import Prompt
from botweir.llm.request import Request

GROUPS, CALLS = 1000, 2000
REMINDER = "<system_reminder>Current datetime: 2027-01-04 12:30 (UTC), Weekday: Monday</system_reminder>"
_draw = random.Random(1)


def chinese(length):
    letters = (chr(0x4E00 + int(2500 * _draw.random() ** 3)) for _ in range(length))
    return "".join(letter + "，" * (_draw.random() < 0.1) for letter in letters)


def english(length):
    return " ".join(f"w{int(5000 * _draw.random() ** 3)}" for _ in range(length // 5))


def user(text):
    return {"role": "user", "content": text}


SYSTEM = {"role": "system", "content": chinese(1000)}
HISTORY = [
    turn for _ in range(150) for turn in (user(chinese(50)), {"role": "assistant", "content": chinese(150)})
]
NOTES_ZH, NOTES_EN = chinese(32_000), english(100_000)
# What is asked, and the request that the bot makes of it.
CASES = {
    "A short request": (lambda: chinese(20), lambda text: [SYSTEM, user(f"{text}\n{REMINDER}")]),
    "A short request in English": (lambda: english(80), lambda text: [SYSTEM, user(f"{text}\n{REMINDER}")]),
    "Every group says 你好": (lambda: "你好", lambda text: [SYSTEM, user(f"{text}\n{REMINDER}")]),
    "100 kB of history": (lambda: chinese(20), lambda text: [SYSTEM, *HISTORY, user(text)]),
    "100 kB in the last turn": (lambda: chinese(20), lambda text: [SYSTEM, user(f"{NOTES_ZH}\n{text}")]),
    "100 kB in the last turn, in English": (lambda: english(80), lambda text: [user(f"{NOTES_EN}\n{text}")]),
    "100 kB that is for no chat": (lambda: chinese(20), lambda _: [SYSTEM, user(NOTES_ZH)]),
}


def measure(question, history):
    """Microseconds for a call and for a message, and the share of calls that found their member."""
    matcher, now, running = Matcher(), 10**6, []
    calls, messages, right = [], [], 0
    for number in range(GROUPS + CALLS):
        now += 10
        caller = Caller(1 + number % GROUPS, 100_000 + number, nickname=f"member{number}")
        for text, address in [(chinese(15), ""), (english(40), ""), (question(), "mention")]:
            began = time.thread_time_ns()
            heard = matcher.read(Message(caller, text, addressed_by=address), [text], "bot")
            matcher.wait(heard, now)
            matcher.passed_on(heard, now)
            messages.append(time.thread_time_ns() - began)
        request = Request("main", history(text))
        began = time.thread_time_ns()
        found = matcher.find(prompt := Prompt(request), now)
        if found.source:
            matcher.called(found.source, found.merged, prompt, now)
            running.append(found.source)
        if len(running) > GROUPS // 2:
            matcher.wait(ended := running.pop(0), now)
            matcher.progress.returned(ended, now)
            matcher.progress.replied(ended.chat, "", now)
        calls.append(time.thread_time_ns() - began)
        right += found.source is heard and number >= GROUPS
    call, message = statistics.mean(calls[GROUPS:]) / 1000, statistics.mean(messages) / 1000
    return f"{call:.0f}", f"{message:.0f}", f"{right / CALLS:.1%}"


def middle(case):
    return sorted((measure(*case) for _ in range(3)), key=lambda row: int(row[0]))[1]


if __name__ == "__main__":
    table(
        "Finding the caller among 1,000 groups",
        ["Case", "µs a call", "µs a message", "Found"],
        [[name, *middle(case)] for name, case in CASES.items()],
    )
