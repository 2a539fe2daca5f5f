"""How a call went wrong, read from a status, an answer or a client's exception."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any


class Failure(Enum):
    UNSENT = auto()  # the request never reached the vendor
    REJECTED = auto()  # the vendor answered with an error
    NO_BALANCE = auto()  # ... because the account is out of money
    BAD_KEY = auto()  # ... because it does not accept the key
    LOST = auto()  # the vendor may have done the work, but its answer did not arrive whole


# A server on the way gave up waiting for the vendor, which works on. 520 and 524 are Cloudflare's.
_GAVE_UP = (408, 499, 504, 520, 524)
# Most vendors say so under a status other than 402.
_NO_BALANCE = re.compile(
    r"insufficient[_ ](user_|account_)?(quota|balance|credits)|balance is (insufficient|too low)"
    r"|exceeded_current_quota|Arrearage|AccountOverdue|余额不足|额度不足|额度已用尽|欠费",
    re.IGNORECASE,
)
_STATUS = re.compile(r"(?<![\w.:-])[45]\d\d(?![\w-])", re.ASCII)
_READ_CHARACTERS = 4000
OWN_ERROR = "botweir: "  # how a gateway of ours begins its messages

# Exceptions go by name, since httpx, httpx2, aiohttp and requests may each be absent.
_UNSENT = frozenset(
    (
        *("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol", "InvalidURL"),
        *("LocalProtocolError", "ClientConnectorError", "ConnectionTimeoutError", "ClientHttpProxyError"),
        *("ConnectTimeoutError", "ConnectionRefusedError", "SSLCertVerificationError", "gaierror"),
    )
)
_LOST = frozenset(
    (
        *("TimeoutError", "Timeout", "TransportError", "DecodingError", "ProtocolError", "IncompleteRead"),
        *("ClientConnectionError", "ClientPayloadError", "ConnectionResetError", "JSONDecodeError"),
        *("ContentTypeError", "APIResponseValidationError", "LengthFinishReasonError"),
        *("ConnectionAbortedError", "BrokenPipeError"),
    )
)
# The SDKs raise this for either of the above, and its cause says which.
_VAGUE = "APIConnectionError"


def failure_of_status(status: int, content_type: str, said: str) -> Failure:
    """`said` is the body. A 502 that is not JSON comes from a proxy, which may have lost a good answer."""
    if status in _GAVE_UP or (status == 502 and "json" not in content_type):
        return Failure.LOST
    return _rejection(said, status)


def failure_in(answer: Mapping[str, Any]) -> Failure | None:
    """The error inside an answer or an event whose status said that all was well."""
    minimax = answer.get("base_resp")
    if answer.get("error") or answer.get("type") == "error":
        return _rejection(str(answer.get("error") or answer))
    if isinstance(minimax, dict) and minimax.get("status_code"):
        return _rejection(str(minimax))
    return None


def failure_in_reply(reply: Mapping[str, Any]) -> Failure | None:
    """The same for a reply of an unknown API. An SDK's object has None in the fields that did not come."""
    is_empty = (
        ("choices" in reply or "msg" in reply) and reply.get("choices") is None and not reply.get("data")
    )
    return failure_in(reply) or (failure_of_non_answer(reply) if is_empty else None)


def failure_of_non_answer(answer: Mapping[str, Any]) -> Failure:
    """For JSON that holds neither output nor usage, which is how resellers pass errors on."""
    return _rejection(str(answer))


def failure_of_words(said: str) -> Failure:
    """For an error of which only the text is left."""
    if status := _STATUS.search(said):
        return failure_of_status(int(status[0]), "", said)
    return Failure.UNSENT if "Cannot connect" in said else Failure.LOST


def failure_of_error(error: BaseException) -> Failure:
    """An error that has nothing to do with the network is taken to have come before the request."""
    if not isinstance(error, Exception):
        return Failure.LOST  # cancelled
    failure = Failure.UNSENT
    for cause in _causes(error):
        kinds = {kind.__name__ for kind in type(cause).__mro__}
        if kinds & _UNSENT:
            return Failure.UNSENT
        if kinds & _LOST:
            return Failure.LOST
        if answered := _failure_of_answered(cause):
            return answered
        if _VAGUE in kinds:
            failure = Failure.LOST
    return failure


def _failure_of_answered(error: BaseException) -> Failure | None:
    response = getattr(error, "response", None)
    for holder in (error, response):
        for name in ("status_code", "status", "code"):
            if isinstance(status := getattr(holder, name, None), int) and 300 <= status < 600:
                headers = getattr(response, "headers", None) or getattr(error, "headers", None) or {}
                said = f"{error} {getattr(error, 'body', '')}"
                return failure_of_status(status, headers.get("content-type", ""), said)
    return None


def _rejection(said: str, status: int = 200) -> Failure:
    said = said[:_READ_CHARACTERS]
    if OWN_ERROR in said:
        return Failure.REJECTED
    if status == 402 or _NO_BALANCE.search(said):
        return Failure.NO_BALANCE
    is_bad_key = status == 401 or "API_KEY_INVALID" in said  # Gemini says so under 400
    return Failure.BAD_KEY if is_bad_key else Failure.REJECTED


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = inner or error.__cause__ or error.__context__
