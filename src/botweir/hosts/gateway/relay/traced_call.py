"""One model call as the relay sees it, from its arrival until its answer goes back to the bot."""

from collections.abc import Callable
from typing import Self

from ....budget.refusal import Refused
from ....caller import Caller
from ....llm.request import Request
from ..inference.heard import Heard
from ..inference.matcher import Finding
from .screen import Screen


class TracedCall:
    """Entering finds `caller`. The ids that the call names win, and the chat may show the rest."""

    def __init__(
        self,
        screen: Screen,
        known: Callable[[str, str, str], Caller],
        group: str,
        user: str,
        request: Request,
    ) -> None:
        self.caller = known(group, user, request.typed)
        self.may_be_stopped = False  # it is for one of several chats, and some of them are stopped
        self._screen, self._askers = screen, screen.askers
        self._known, self._request = known, request
        self._source: Heard | None = None
        self._is_running = False

    async def __aenter__(self) -> Self:
        named = self.caller
        finding, prompt = self._askers.find(named, self._request)
        if finding.merged:
            finding = await self._with_payer(finding)
        stopped = (
            [] if finding.is_sure else [ask for ask in finding.candidates if await self._is_stopped(ask)]
        )
        finding, stopped = self._askers.under_stops(finding, stopped)
        self.may_be_stopped = bool(stopped) and not finding.is_sure
        for ask in stopped:
            if ask is not finding.source:
                self._askers.refuse(ask)
        if source := finding.source:
            self._source, self._is_running = source, True
            self._askers.called(source, finding.merged, prompt)
            if finding.is_sure and not (named.user or (named.in_group and finding.is_for_chat)):
                speaker = source.message.caller
                group = speaker.account if speaker.in_group else ""
                found = self._known(group, speaker.user, source.message.text)
                found.inferred = True
                self.caller = found.without_member() if finding.is_for_chat else found
        return self

    async def __aexit__(self, *exc: object) -> None:
        self._end()

    async def end_in_turn(self) -> None:
        """Await this before the answer's last bytes, which set the bot to work on the question again."""
        if self._source and self._is_running:
            await self._askers.await_turn(self._source)
            self._end()

    async def refuse(self, refused: Refused) -> None:
        """Await this before the bot hears of the refusal. Its complaint then stays out of the chat."""
        if source := self._source:
            self._askers.refuse(source)
            await self.end_in_turn()
            self._askers.refuse(source)
        self._screen.announce(refused, source)

    def _end(self) -> None:
        if self._source and self._is_running:
            self._is_running = False
            self._askers.returned(self._source)

    async def _with_payer(self, finding: Finding) -> Finding:
        """One stopped member must not cost the others their answer."""
        asks = [ask for ask in (finding.source, *finding.merged) if ask]
        for payer in asks:
            if not await self._is_stopped(payer):
                return finding._replace(source=payer, merged=[ask for ask in asks if ask is not payer])
        return finding

    async def _is_stopped(self, heard: Heard) -> bool:
        return await self._screen.weir.precheck(heard.message.caller, record=False) is not None
