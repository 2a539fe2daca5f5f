"""Splits a stream of server-sent events, however it is cut into packets."""

from typing import NamedTuple

_BLANK = (b"\n", b"\r\n", b"\r")
_LINE_ENDS = (b"\n", b"\r")
_BOM = b"\xef\xbb\xbf"


class Event(NamedTuple):
    raw: bytes  # as it arrived; joined, the events give back the stream
    data: bytes  # empty for a comment


class EventSplitter:
    __slots__ = ("_after_return", "_data", "_lines", "_unfinished", "pending")

    def __init__(self) -> None:
        self.pending = 0  # bytes kept back, of an event that has not ended
        self._unfinished: list[bytes] = []  # pieces of one line
        self._lines: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, packet: bytes) -> list[Event]:
        events: list[Event] = []
        self.pending += len(packet)
        for line in packet.splitlines(keepends=True):
            # The packet may have been cut between the two halves of a CRLF.
            is_second_half = self._after_return and line == b"\n"
            self._after_return = line[-1] == 13
            if not line.endswith(_LINE_ENDS):
                self._unfinished.append(line)
                break
            if self._unfinished:
                line = b"".join([*self._unfinished, line])
                self._unfinished.clear()
            is_first = not self._lines
            self._lines.append(line)
            if line in _BLANK:
                if is_first or not is_second_half:
                    events.append(self._end())
            elif (field := line.removeprefix(_BOM)).startswith(b"data:"):
                self._data.append(field[5:].strip())
            elif is_first and field.startswith(b":"):
                events.append(self._end())  # a keep-alive must not wait
        return events

    def close(self) -> list[Event]:
        """A last event that no blank line followed."""
        if not self.pending:
            return []
        raw = b"".join([*self._lines, *self._unfinished])
        self._after_return = False
        return [Event(raw, b"".join(event.data for event in self.feed(b"\n\n")))]

    def _end(self) -> Event:
        event = Event(b"".join(self._lines), b"\n".join(self._data))
        self._lines.clear()
        self._data.clear()
        self.pending -= len(event.raw)
        return event
