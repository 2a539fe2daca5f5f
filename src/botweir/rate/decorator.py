"""`@rate_limit`, for people who write their own commands."""

import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar, cast, get_args

from ..caller import Caller, RateScope
from .bucket import Bucket
from .limiter import Limiter

F = TypeVar("F", bound=Callable[..., Any])

# A host's check, given the command's name, bucket, scope and arguments. True: run it. False: the host
# refused it and has said so. None: the host finds no event of its own here.
HostCheck = Callable[[str, Bucket, RateScope, Sequence[object]], Awaitable[bool | None]]

# A decorated command outlives a plugin reload, and may come from another copy of this package.
_process = vars(sys.modules.setdefault("_botweir_process", ModuleType("_botweir_process")))


class RateLimited(Exception):
    """Raised in place of running the command, when no host is there to send a notice."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(f"rate limited; try again in {retry_after:.1f} s")
        self.retry_after = retry_after


def set_host_check(check: HostCheck | None) -> None:
    _process["guard"] = check


def checked_scope(scope: str) -> RateScope:
    if scope.lower() not in get_args(RateScope):
        raise ValueError(f"scope must be user, channel or global, not {scope!r}")
    return cast(RateScope, scope.lower())


def rate_limit(
    capacity: int, refill_tokens: int, refill_period: float | timedelta, scope: RateScope = "global"
) -> Callable[[F], F]:
    """Allow `capacity` uses at once, and `refill_tokens` more every `refill_period` seconds."""
    scope = checked_scope(scope)

    def decorate(command: F) -> F:
        limiter = Limiter(capacity, refill_tokens, refill_period, refill="interval")
        name = f"{command.__module__}:{command.__qualname__}"

        async def may_run(arguments: Sequence[object]) -> bool:
            check: HostCheck | None = _process.get("guard")
            allowed = await check(name, limiter.bucket, scope, arguments) if check else None
            if allowed is not None:
                return allowed
            decision = limiter.take("" if scope == "global" else _caller(arguments).key(scope))
            if not decision.allowed:
                raise RateLimited(decision.retry_after)
            return True

        @wraps(command)
        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await command(*args, **kwargs) if await may_run((*args, *kwargs.values())) else None

        @wraps(command)
        async def generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            if await may_run((*args, *kwargs.values())):
                async for item in command(*args, **kwargs):
                    yield item

        # NoneBot resolves string annotations in the wrapper's globals, which are ours and not the command's.
        with suppress(NameError):
            vars(coroutine)["__signature__"] = inspect.signature(command, eval_str=True)
        if inspect.isasyncgenfunction(command):
            return cast(F, generator)
        if inspect.iscoroutinefunction(command):
            return cast(F, coroutine)
        raise TypeError("@rate_limit needs an async function; in other code use Limiter")

    return decorate


def _caller(arguments: Sequence[Any]) -> Caller:
    for argument in arguments:
        if isinstance(argument, Caller):
            return argument
        if isinstance(argument, dict) and "user_id" in argument:
            return Caller(argument.get("group_id"), argument["user_id"])
        if hasattr(argument, "user_id"):
            return Caller(getattr(argument, "group_id", None), argument.user_id)
    raise TypeError("@rate_limit needs an argument that says who called: a Caller, or an event with user_id")
