"""Conversations with a vendor that has a prompt cache."""

import json
from os.path import commonprefix

from botweir import Caller, Usage
from botweir.admin.api.routes import AdminApi
from botweir.llm.request import Request

PRICES = [{"model": "main", "input": 4, "cached": 0.8, "output": 12}]
OPEN = {"prices": PRICES, "daily_token_limit": -1, "user_daily_token_limit": -1}
PERSONA = "You are a cat. " * 200
MEMBER = Caller(1, 7)


class Vendor:
    """Bills a token for four bytes, and serves from its cache the longest start that it has seen."""

    def __init__(self):
        self.seen, self.usages = [], []

    def bill(self, messages, tools):
        text = "".join(map(json.dumps, (messages[:1], tools, *messages[1:])))
        cached = max((len(commonprefix((old, text))) for old in self.seen[-3:]), default=0) // 4  # noqa: RUF071
        self.seen.append(text)
        self.usages.append(Usage(len(text) // 4 - cached, cached, 100))
        return self.usages[-1]


class Talk:
    def __init__(self, weir, caller=MEMBER, *, name="", words=100, vendor=None, history=()):
        self.weir, self.caller, self.name, self.words = weir, caller, name, words
        self.vendor, self.history = vendor or Vendor(), list(history)
        self.turns = 0

    async def say(self, system=PERSONA, tools=None, last=None, note="", additions=()):
        """`last` is how many old messages the bot sends. `note` goes with the turn, and is not stored."""
        self.turns += 1
        question = {"role": "user", "content": f"{self.name} asks {self.turns} " + "why " * self.words}
        old = self.history[-last:] if last else self.history
        messages = [
            {"role": "system", "content": system},
            *old,
            question | {"content": question["content"] + note},
        ]
        request = Request("main", messages, {"tools": tools}, additions=additions)
        async with self.weir.meter_request(self.caller, request) as call:
            call.report(self.vendor.bill(call.messages, tools))
        self.history += question, {"role": "assistant", "content": "because " * self.words}


async def get(weir, route="breakdown", **query):
    reply = await AdminApi(weir).handle("GET", route, {key: str(value) for key, value in query.items()})
    assert reply.status == 200, reply.body
    return json.loads(reply.body)


async def breaks(weir, **query):
    return [(row["cause"], row["plugin"], row["calls"]) for row in (await get(weir, **query))["cache_breaks"]]
