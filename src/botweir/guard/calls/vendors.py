"""Vendors that turn every call away until the operator does something."""

import time

from ...budget.refusal import Refused
from ...caller import Caller
from ...common.text import Text
from ...llm.failures import Failure
from ..core import Core

# A model that has not been tried for this long is no longer in use.
_FORGOTTEN_SECONDS = 24 * 3600
_PROBLEMS = {
    Failure.NO_BALANCE: Text(
        "The vendor of {model!r} says that the account is out of money, so calls to it fail. Top it up.",
        "模型 {model!r} 的服务商提示账户余额不足，调用均会失败。请充值。",
    ),
    Failure.BAD_KEY: Text(
        "The vendor of {model!r} does not accept the API key, so calls to it fail. Check the key.",
        "模型 {model!r} 的服务商不接受当前的 API 密钥，调用均会失败。请检查密钥。",
    ),
}


class Vendors:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._refused_at: dict[str, float] = {}  # by problem

    def heard(self, caller: Caller, model: str, failure: Failure | None) -> Refused | None:
        """Note how a call ended. Gives what to tell the chat in place of the vendor's own error."""
        if failure in _PROBLEMS:
            key = f"vendor/{model}"
            self._refused_at[key] = time.monotonic()
            self._core.problems.report(key, _PROBLEMS[failure].format(model=model), urgent=True)
            return Refused("unavailable", caller, None, self._core.rules)
        if failure is None and self._refused_at:
            self._clear(f"vendor/{model}")
        return None

    def forget_old(self) -> None:
        cutoff = time.monotonic() - _FORGOTTEN_SECONDS
        for key in [key for key, at in self._refused_at.items() if at < cutoff]:
            self._clear(key)

    def _clear(self, key: str) -> None:
        self._refused_at.pop(key, None)
        self._core.problems.clear(key)
