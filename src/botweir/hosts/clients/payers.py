"""Whom a call is for, which only the program around it can say."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ...budget.refusal import Refused
from ...caller import Caller
from ...llm.request import Request


class Payer:
    """Hosts override what they can do. Both methods run on the weir's loop, in the requester's context."""

    def __init__(self, caller: Caller, purpose: str = "") -> None:
        """`purpose` labels a conversation. Pictures, speech and the like keep their own."""
        self.caller = caller
        self.purpose = purpose

    async def admit(self) -> bool:
        """False: the call must not be made. This is not asked while the weir's loop stands still."""
        return True

    async def refused(self, refused: Refused) -> None:
        """A budget has stopped the call, or the vendor will not serve this bot."""


# Called in the requester's own task or thread, as the request is made. None: it must not be made.
Whom = Callable[[Request], Payer | None]

named: ContextVar[Payer | None] = ContextVar("botweir_payer", default=None)


@contextmanager
def calls_for(caller: Caller, *, purpose: str = "") -> Iterator[None]:
    """Charge to `caller` the calls in this block, and those of the tasks and threads that it starts."""
    token = named.set(Payer(caller, purpose))
    try:
        yield
    finally:
        named.reset(token)
