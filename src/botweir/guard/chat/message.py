"""An incoming message, in the same terms for every host."""

import time
from dataclasses import dataclass, field
from typing import Literal

from ...caller import Caller

# A nudge is a poke or a reaction. A notice reports a join, a recall, a request or the like.
Kind = Literal["message", "nudge", "notice"]
# "dialogue": it answers a question that the bot asked. "": it was not said to the bot.
Address = Literal["private", "mention", "quote", "dialogue", "wake_word", ""]


@dataclass(slots=True, eq=False)
class Message:
    """A host fills in what it knows at arrival, and adds what its own matching finds later."""

    caller: Caller
    text: str = ""  # as typed, without mentions, so that every bot account reads it alike
    bot: str = ""  # the account that received it
    id: str = ""  # as that account numbers it. "": it is never taken for a repeat
    sent_at: int = 0  # in seconds, on the platform's clock. 0: unknown
    kind: Kind = "message"
    addressed_by: Address = ""
    has_prefix: bool = False  # it starts as commands do, whether or not there is such a command
    commands: tuple[str, ...] = ()  # the names and aliases of the commands that it runs
    number: int = 0  # botweir's own, set at arrival. Every account's copy has the same
    arrived: float = field(default_factory=time.monotonic)

    @property
    def is_direct(self) -> bool:
        """Whether it names the bot, by more than a wake word."""
        return self.addressed_by not in ("", "wake_word")

    @property
    def is_for_bot(self) -> bool:
        """Whether its sender asked for something and awaits an answer. If not, the bot overheard it."""
        return bool(self.addressed_by or self.has_prefix or self.commands)

    def is_ask_by(self, caller: Caller) -> bool:
        return self.is_for_bot and (self.caller.account, self.caller.user) == (caller.account, caller.user)
