"""What the made-up calls' prompts were made of: one group never forgets, and one plugin breaks the cache."""

from random import Random

from ....budget.meters import NOT_TALK, Call, PromptSum, Purpose
from ....guard.calls.prompts import BREAK, CAP, OWN_CAP, UNASKED, with_sums
from ....guard.histories import ADVISED_CAP
from . import cast

LONG_WINDED, LISTENED_TO = cast.GROUPS[3], cast.GROUPS[5]
LISTENER, MEMORY, SEARCH = "demo_listener", "demo_memory", "demo_search"

_REMEMBERED = (cast.GROUPS[2], cast.GROUPS[4])
# The parts that do not grow with the conversation, and their tokens.
_FIXED = (("system", "", 700), ("tools", SEARCH, 450), ("tools", "", 250), ("turn", "", 120))


def with_prompt(random: Random, group: cast.Group, call: Call) -> Call:
    prompt = call.input + call.cached
    if call.purpose in NOT_TALK:
        return call
    if call.purpose not in (Purpose.CHAT, Purpose.TOOL):
        is_picture = call.purpose == Purpose.CAPTION
        sums = [
            PromptSum("system", "", prompt // 8),
            PromptSum("media" if is_picture else "turn", "", prompt - prompt // 8),
        ]
        return with_sums(call, sums + [PromptSum(UNASKED, call.plugin, call.tokens)] * (not call.user))

    sums, left = [], prompt
    for part, plugin, tokens in (*_FIXED, *[("system", MEMORY, 600)] * (group in _REMEMBERED)):
        sums.append(PromptSum(part, plugin, min(tokens, left)))
        left -= sums[-1].input
    sums.append(PromptSum("history", "", left))

    if group in _REMEMBERED and call.purpose == Purpose.CHAT:
        call = call._replace(input=prompt - prompt // 12, cached=prompt // 12)
        sums.append(PromptSum(BREAK + "system", MEMORY, left, -left))
    elif not call.cached and random.random() < 0.3:
        cause, plugin = ("history", OWN_CAP) if call.trimmed else ("tools", "")
        sums.append(PromptSum(BREAK + cause, plugin, left, -left))
    if group is LONG_WINDED and prompt > ADVISED_CAP:
        dropped = prompt - ADVISED_CAP * 3 // 4
        cached = min(call.cached, dropped)
        sums.append(PromptSum(CAP, "", dropped - cached, cached))
    return with_sums(call, sums)
