"""Splits a stream into its events, however it is cut into packets."""

import re
from typing import NamedTuple

_BLANK = (b"\n", b"\r\n", b"\r")
_LINE_ENDS = (b"\n", b"\r")
_BOM = b"\xef\xbb\xbf"
_ONE_EVENT = re.compile(rb"data:([^\r\n]*+)\n\n")
_INSIDE_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_OUTSIDE_STRING = re.compile(rb'[^"{}]*+')


class Event(NamedTuple):
    raw: bytes  # as it arrived; joined, the events give back the stream
    data: bytes  # empty for a comment


class EventSplitter:
    """For server-sent events."""

    __slots__ = ("_after_return", "_data", "_lines", "_unfinished", "pending")

    def __init__(self) -> None:
        self.pending = 0  # bytes kept back, of an event that has not ended
        self._unfinished: list[bytes] = []  # pieces of one line
        self._lines: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, packet: bytes) -> list[Event]:
        if not self.pending and (whole := _ONE_EVENT.fullmatch(packet)):  # as nearly every packet is
            self._after_return = False
            return [Event(packet, whole[1].strip())]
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


class ObjectSplitter:
    """The same for JSON objects that follow each other, in lines or in one array."""

    __slots__ = ("_depth", "_in_string", "_kept", "_scanned")

    def __init__(self) -> None:
        self._kept = bytearray()  # an object that has not ended
        self._scanned = 0
        self._depth = 0
        self._in_string = False

    @property
    def pending(self) -> int:
        return len(self._kept)

    def feed(self, packet: bytes) -> list[Event]:
        kept, events = self._kept, []
        kept += packet
        start, at = 0, self._scanned
        while at < len(kept):
            if not self._depth:
                opening = kept.find(b"{", at)
                at = len(kept) if opening < 0 else opening
                if at > start:
                    events.append(Event(bytes(kept[start:at]), b""))
                start = at
            at = (_INSIDE_STRING if self._in_string else _OUTSIDE_STRING).match(kept, at).end()  # type: ignore[union-attr]
            mark = bytes(kept[at : at + 1])
            if mark in (b"", b"\\"):  # what the backslash escapes is in the next packet
                break
            at += 1
            if mark == b'"':
                self._in_string = not self._in_string
                continue
            self._depth += 1 if mark == b"{" else -1
            if not self._depth:
                whole, start = bytes(kept[start:at]), at
                events.append(Event(whole, whole))
        del kept[:start]
        self._scanned = at - start
        return events

    def close(self) -> list[Event]:
        rest, self._kept = bytes(self._kept), bytearray()
        self._scanned, self._depth, self._in_string = 0, 0, False
        return [Event(rest, b"")] if rest else []
