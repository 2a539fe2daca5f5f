"""What the core may ask of the program that runs it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .caller import Caller
from .common.text import Text

# Tasks inherit the caller that started them. That suits work done just after a reply, but a plugin's
# long-lived worker must not be charged for ever to whoever happened to wake it.
AFTERLIFE_SECONDS = 120

# Sends plain text to one chat through one account. False, or any error: it did not arrive.
Tell = Callable[[str], Awaitable[bool]]


class Choice(NamedTuple):
    """Something that the host really has, for a form to offer."""

    id: str
    label: str = ""
    aliases: tuple[str, ...] = ()


class SetUpStep(NamedTuple):
    """One thing that the operator must set up. The text says what is there, or else what to do."""

    key: str
    is_done: bool
    text: Text


class Host:
    """The defaults suit a program that uses botweir as a library. Hosts override what they can do."""

    name = "library"  # for people to read; the core asks what a host can do, never which it is
    # False: callers come with no platform, so a colon in an id means nothing.
    knows_platforms = True
    # False: the fallback is any model's name, and `providers` only makes suggestions.
    lists_every_provider = False
    # Whether the settings that are marked `gateway_only` take effect.
    uses_gateway_settings = False
    # False: the host gives botweir no say over its HTTP server, so `http_limit` does nothing.
    limits_http = True
    # False: alerts are only logged.
    has_chat = False
    # Shown once calls arrive that name no caller.
    unattributed_hint: Text | None = None

    def set_up(self) -> Sequence[SetUpStep]:
        """What group budgets need, where installing is not enough."""
        return ()

    def timezone(self) -> str:
        """The host's own zone, for when `timezone` is empty. Empty: the system's."""
        return ""

    def fallback_model(self, provider_id: str) -> str | None:
        """The model behind `fallback_provider_id`. None: there is no such provider."""
        return provider_id or None

    def seller(self, model: str, *, fallback: bool = False) -> str:
        """The base URL at which this model is called, or the fallback is. Empty: the host cannot say."""
        return ""

    async def providers(self) -> Sequence[Choice]:
        return ()

    async def groups(self) -> Sequence[Choice]:
        return ()

    async def commands(self) -> Sequence[Choice]:
        return ()

    def plugins(self) -> Sequence[str] | None:
        """Those that are loaded, as `Caller.plugin` spells them. None: it cannot tell, or not yet."""
        return None

    async def save_settings(self, changed: Mapping[str, Any]) -> None:
        """Keep these top-level keys (JSON values) in the host's own settings, or raise BotweirError."""

    def typed_settings(self) -> Mapping[str, Any] | None:
        """What the host's own form holds, mistakes and all. None: it has no form."""
        return None

    def retype_settings(self, values: Mapping[str, Any]) -> None:
        """Put these in the place of `typed_settings`, or raise BotweirError."""

    def admins(self) -> Sequence[str]:
        """The bot's own admins, as `Caller.user` spells them. Those in the settings are added to these."""
        return ()

    def way_to_answer(self, caller: Caller) -> Tell | None:
        """Asked where a model call is made. None: no message of this caller's to the bot is behind it."""
        return None

    def ways_to(self, admin: str) -> Sequence[Tell]:
        """One for each connected account that may reach this admin in private."""
        return ()
