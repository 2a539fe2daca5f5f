"""What the ledger keeps of a call's prompt: the size of its parts, and what it could have cost less."""

from collections.abc import Iterator, Sequence

from ...budget.meters import NOT_TALK, Call, PromptSum, Purpose
from ...common.compact import to_json
from ...llm.cache import Conversations
from ...llm.parts import Prompt
from ...llm.request import Addition
from ...llm.size import estimate
from ..core import Core
from ..histories import ADVISED_CAP
from .admission import Demand

# Beside the names of the parts, these are the kinds of `PromptSum`.
BREAK = "break:"  # and its cause: tokens that were paid for as fresh, and might have been cached
CAP = "cap"  # the fresh and cached tokens that the advised context cap would have saved, or added
CAP_WRITTEN = "cap_written"  # the same, at a vendor that charges for writing to its cache
UNASKED = "unasked"  # all the tokens of a plugin's calls that no member asked for

OWN_CAP = "botweir"  # named as the plugin when the context cap broke the cache

_LARGE = 400  # the weight from which a plugin's addition is named


def with_sums(call: Call, sums: Sequence[PromptSum]) -> Call:
    return call._replace(prompt=to_json([each[:4] for each in sums])) if sums else call


class Prompts:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._conversations = Conversations()

    def describe(self, call: Call, demand: Demand, prompt: Prompt, additions: Sequence[Addition]) -> Call:
        sums = self._sums(call, demand, prompt, additions)
        self._core.histories.note(call, sum(each.input for each in sums if each.kind == "history"))
        return with_sums(call, sums)

    def _sums(
        self, call: Call, demand: Demand, prompt: Prompt, additions: Sequence[Addition]
    ) -> list[PromptSum]:
        """Weights become tokens in proportion, so the parts add up to what the vendor billed."""
        sums = [PromptSum(UNASKED, call.plugin, call.tokens)] if call.plugin and not call.user else []
        billed, stored = call.input + call.cached, 4 * demand.size.known
        if call.purpose in NOT_TALK or not billed or not prompt.size.weight:
            return sums
        weights = prompt.parts | {"history": prompt.parts["history"] + stored}
        scale = billed / sum(weights.values())
        sums += _parts(weights, additions, scale)

        kind = Purpose.CHAT if call.purpose == Purpose.TOOL else call.purpose
        chat = (demand.caller.chat, call.plugin, call.model, kind)
        if call.trimmed:
            additions = [*additions, Addition(OWN_CAP, "history", 0, call.trimmed)]
        found = self._conversations.follow(chat, call.user, prompt, additions, call.at)
        # What the vendor did serve from its cache was not lost.
        if found and (lost := min(round(found.weight * scale), call.input)):
            sums.append(PromptSum(BREAK + found.cause, found.plugin, lost, -lost))

        if estimate(prompt.size.weight) > ADVISED_CAP and not self._core.rules.context_cap(demand.caller):
            sums += _under_cap(call, prompt, scale)
        return sums


def _parts(weights: dict[str, int], additions: Sequence[Addition], scale: float) -> Iterator[PromptSum]:
    named: dict[tuple[str, str], int] = {}
    for addition in additions:
        key = addition.part, addition.plugin
        named[key] = named.get(key, 0) + addition.weight
    shares, left = [], dict(weights)
    for (part, plugin), weight in named.items():
        if (weight := min(weight, left[part])) >= _LARGE:
            shares.append((part, plugin, weight))
            left[part] -= weight
    shares += [(part, "", weight) for part, weight in left.items() if weight]
    so_far = given = 0
    for part, plugin, weight in shares:
        so_far += weight
        if tokens := round(so_far * scale) - given:
            given += tokens
            yield PromptSum(part, plugin, tokens)


def _under_cap(call: Call, prompt: Prompt, scale: float) -> Iterator[PromptSum]:
    """The same call with old turns left out. The cache serves less of it, and little just after a cut."""
    kind = CAP_WRITTEN if "cache_write" in call.extras else CAP
    if call.purpose == Purpose.COMPRESSION:
        # A summary still takes the whole conversation, which the vendor would no longer have seen.
        yield PromptSum(kind, "", -call.cached, call.cached)
    elif call.purpose != Purpose.CAPTION and (cut := prompt.cut_at(ADVISED_CAP)).dropped:
        dropped = round(cut.dropped * scale)
        cached = min(call.cached, round((prompt.system_weight + prompt.tools_weight) * scale))
        if "assistant" in prompt.roles[cut.moved_at + 1 :]:  # an earlier request had the same cut
            cached = max(cached, call.cached - dropped)
        yield PromptSum(kind, "", dropped - (call.cached - cached), call.cached - cached)
