"""Requests as bots send them: a persona, tools, and a mostly Chinese conversation that grows by a turn."""

import base64
import itertools
import json
import random

MODEL = "deepseek-chat"
_SENTENCES = (
    "今天晚上吃什么好呢？",
    "我觉得这个问题可以分成两部分来看。",
    "哈哈哈哈，笑死我了😂",
    "明天上午{}点在老地方集合，别迟到。",
    "主人说得对，人家已经记下来了喵～",
    '他刚才说"等我五分钟"，结果等了一个小时。',
    "先把配置文件备份一下，再重新启动试试看。\n",
    "这个角色的技能要到第{}级才会解锁。",
    "你可以运行 pip install -U nonebot2 来更新。",
    "总的来说，这部电影的前半段比后半段精彩得多。\n\n",
    "群里有没有人知道这首歌叫什么名字？",
    "如果还是不行的话，就把报错的截图发给我看看吧。",
)


def _text(draw, sentences):
    return "".join(draw.choices(_SENTENCES, k=sentences)).replace("{}", str(draw.randrange(100)))


def _tool(number):
    parameters = {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "要查询的内容"}},
        "required": ["query"],
    }
    described = {"name": f"look_up_{number}", "description": "在资料库中查找，并返回最相关的几条结果。"}
    return {"type": "function", "function": {**described, "parameters": parameters}}


def _asked(draw):
    return f"[群友{draw.randrange(1000)}/{draw.randrange(24)}:{draw.randrange(60)}] {_text(draw, 3)}"


def requests(seed, size, turns, *, escaped=False, picture=0, stream=False):
    """One conversation's next `turns` bodies. They have about `size` bytes, besides a picture's.

    The SDKs send raw UTF-8; `json.dumps`, and so aiohttp and requests, escape it.
    """
    draw, is_small = random.Random(seed), size < 10_000
    separators = None if escaped else (",", ":")

    def encode(value):
        return json.dumps(value, ensure_ascii=escaped, separators=separators).encode()

    def exchange(asked):
        answered = _text(draw, draw.randint(1, 3 if is_small else 20))
        return encode([{"role": "user", "content": asked}, {"role": "assistant", "content": answered}])[1:-1]

    tools = [_tool(number) for number in range(1 if is_small else 12)]
    options = encode({"model": MODEL, "stream": stream, "temperature": 0.7, "tools": tools})[1:]
    history = [encode({"role": "system", "content": _text(draw, 6 if is_small else 80)})]
    asked = [_asked(draw) for _ in range(turns)]
    later = list(map(exchange, asked))
    length = len(options) + len(history[0]) + sum(map(len, later)) // 2
    while length < size:
        history.append(exchange(_asked(draw)))
        length += len(history[-1])
    for content, stored in zip(asked, later, strict=True):
        if picture:
            url = "data:image/jpeg;base64," + base64.b64encode(draw.randbytes(picture * 3 // 4)).decode()
            content = [{"type": "text", "text": content}, {"type": "image_url", "image_url": {"url": url}}]
        last = encode({"role": "user", "content": content})
        yield b'{"messages":[%b,%b],%b' % (b",".join(history), last, options)
        history.append(stored)


def in_turn(seed, chats, size, turns, **style):
    """For ever, a chat's number and its next body. Chats take turns, and start anew after `turns` of them."""
    for start in itertools.count():
        each = [requests(f"{seed}/{start}/{chat}", size, turns, **style) for chat in range(chats)]
        for bodies in zip(*each, strict=True):
            yield from enumerate(bodies)
