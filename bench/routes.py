"""How long it takes to tell a request that is no model call, which client hooks ask of every request.

Nanoseconds a request, the best of 7 rounds.
"""

import timeit
from functools import partial

from bench.report import table
from botweir.llm.routes import recognize

REQUESTS = {
    "A download": ("GET", "/download/1/picture.png"),
    "OneBot over HTTP": ("POST", "/send_group_msg"),
    "Telegram": ("POST", "/bot123456:ABCdefGHIjklMNOpqrSTUvwxYZ/sendMessage"),
    "Discord, whose path ends as Anthropic's does": (
        "POST",
        "/api/v10/channels/1234567890123456789/messages",
    ),
    "A model call": ("POST", "/v1/chat/completions"),
}
TIMES = 20_000


def nanoseconds(method, path):
    return round(min(timeit.repeat(partial(recognize, method, path), number=TIMES, repeat=7)) / TIMES * 1e9)


if __name__ == "__main__":
    rows = [(name, f"{nanoseconds(*request):,}") for name, request in REQUESTS.items()]
    table("Recognising a request", ("Request", "Nanoseconds"), rows)
