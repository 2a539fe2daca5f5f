"""What the meter needs of an HTTP client. Each library has a file that provides it."""

from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, Protocol

# In wrapt's form: the original, its object, and the arguments.
Hook = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]

# They describe a body, so they do not hold for another.
BODY_HEADERS = ("content-length", "transfer-encoding", "content-encoding")
# The one status that no SDK tries again, and that none takes for a bad key or a prompt too long.
REFUSED = 402
REFUSED_REASON = "Payment Required"
REFUSED_HEADERS = {"Content-Type": "application/json", "X-Should-Retry": "false"}


class Answer(Protocol):
    status: int
    headers: Mapping[str, str]  # in any case

    async def read(self) -> bytes:
        """The next bytes to arrive, decompressed. Empty at the end."""

    async def close(self) -> None: ...


class Wire(Protocol):
    """One POST that is about to be sent."""

    blocks: bool  # its methods never suspend
    origin: str
    path: str
    headers: MutableMapping[str, str]

    async def body(self) -> bytes: ...

    async def send(self, method: str, path: str, data: bytes | None) -> Answer:
        """With the request's own client, origin, query and headers. A POST with no `data` goes as it is."""
