"""What people type after `/quota`."""

import re
from collections.abc import Collection, Sequence

from ...budget.meters import NANO
from ...caller import Caller, qualified
from ...common.text import BotweirError, Text
from ...common.units import Unit
from ...settings import typed
from ...settings.prices import SIGNS, Currency

_LONGEST = 500
_WHOLE_BOT = ("global", "全局", "整体")
_UNITS = r"[kwmb千万萬亿億十百]{0,2} ?(?:tokens?|calls?|次|%s)?"

_UNCLEAR = Text(
    "That is not clear, so nothing was changed. /quota help shows what to type.",
    "没看懂这条指令，未做任何更改。发送 /quota help 查看用法。",
)
_ONE_AT_A_TIME = Text("Name one person at a time.", "一次只能指定一个人。")
_WHICH_GROUP = Text("Say which group, as in group=123456.", "请指定群，例如 group=123456。")


def split(text: str, verbs: Collection[str], currency: str) -> tuple[str, list[str]]:
    """The verb, or "" if there is none, and the other words. An amount and its unit are one word."""
    text = " ".join(typed.plain(text[:_LONGEST]).split())
    found = re.match(f"(?i)({'|'.join(verbs)})(?![a-z])", text, re.ASCII)
    text = re.sub(" ?= ?", "=", text[found.end() if found else 0 :])
    amount = rf"(?i)(?<!\S)[¥$€£]? ?[-+0-9.,]+ ?{_UNITS % (SIGNS + '|' + re.escape(currency))}(?!\S)"
    text = re.sub(amount, lambda words: words[0].replace(" ", ""), text)
    return found[1].lower() if found else "", text.split()


class Arguments:
    def __init__(self, caller: Caller, words: Sequence[str], mentioned: Sequence[str]) -> None:
        self._platform = caller.platform
        self.group = caller.account if caller.in_group else ""
        self.is_whole_bot = False
        self.plugin = ""
        self.words = []
        groups, users = set(), {qualified(user, caller.platform) for user in mentioned}
        for word in words:
            name, equals, value = word.partition("=")
            if equals and name.lower() in ("group", "群", "群号"):
                groups.add(self.read_id(value))
            elif equals and name.lower() in ("user", "用户"):
                users.add(self.read_id(value))
            elif equals and value and name.lower() in ("plugin", "插件"):
                self.plugin = value
            elif word.lower() in _WHOLE_BOT:
                self.is_whole_bot = True
            elif not (word.startswith("@") and mentioned):  # some hosts also spell a mention out
                self.words.append(word)
        if len(users) > 1:
            raise BotweirError(_ONE_AT_A_TIME)
        if len(groups) > 1 or self.is_whole_bot + bool(self.plugin) + bool(groups or users) > 1:
            raise BotweirError(_UNCLEAR)
        self.group, self.user = next(iter(groups), self.group), next(iter(users), "")

    def target(self) -> Caller:
        """Any word left over is a user's id. To ignore it would act on the whole group by mistake."""
        if self.is_whole_bot or self.plugin or len(self.words) > (0 if self.user else 1):
            raise BotweirError(_UNCLEAR)
        user = self.read_id(self.words[0].removeprefix("@")) if self.words else self.user
        if not (self.group or user):
            raise BotweirError(_WHICH_GROUP)
        return Caller(self.group, user)

    def finish(self) -> None:
        if self.words:
            raise BotweirError(_UNCLEAR)

    def take_word(self) -> str:
        if not self.words:
            raise BotweirError(_UNCLEAR)
        return self.words.pop(0).lower()

    def take_amount(self, currency: Currency) -> tuple[int, Unit]:
        word = self.take_word()
        for suffix in ("calls", "call", "次"):
            if word.endswith(suffix):
                return typed.whole(word.removesuffix(suffix)), "calls"
        if currency.is_sum(word):
            return int(currency.read(word) * NANO), "cost"
        return typed.whole(word), "tokens"

    def read_id(self, word: str) -> str:
        """Also as `/quota top` prints it, with the platform in front."""
        return qualified(typed.chat_id(word).removeprefix(f"{self._platform}:"), self._platform)
