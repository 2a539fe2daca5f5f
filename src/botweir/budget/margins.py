"""How much to hold for a call: what its request shows, and a margin for what the request cannot show.

What a model has billed lately raises a margin at once, and then fades call by call. It never lowers the
two margins that no history can vouch for, the answer's and that of input which the vendor adds: a model
that has always been brief may write at length in the next burst. Only a queue's `ease` lowers those.
"""

from typing import NamedTuple, Self

from ..llm.size import IMAGE_SIZE, Size, estimate
from ..llm.usage import Usage

MOST_EASE = 3  # halvings

_TEMPLATE = 1024  # the chat template and tool preamble that any vendor adds
_DEAR_PICTURE = 50_000
_ADDED = 128_000  # for search results and files
_FILE_BYTES_PER_TOKEN = 16
# Tokens for a thousand bytes of text that is not dense. At the least, a Chinese character is a token.
_FIRST_RATE, _LEAST_RATE, _MOST_RATE = 500, 334, 1000
_TELLING_TEXT = 8000  # bytes; in less, the template hides the rate
_HEADROOM = 1.25
_FADING = 0.85
# One report is believed up to this many tokens, or twice the margin. It may be a freak.
_BELIEVED = 128_000
_CAP_SLACK = 64
_PROBATION = 50
_CAPPED_PART = 4


class Margin(NamedTuple):
    """What one model may bill. In every field, more is more careful."""

    output: int
    rate: int = _FIRST_RATE
    hidden: int = 0  # a prompt that a reseller adds to every call
    picture: int = _DEAR_PICTURE
    added: int = _ADDED
    bills_encoding: bool = True  # some resellers bill a picture's base64 as text
    probation: int = 1  # capped calls to go before a cap is trusted; some bill thinking on top of it
    typical_output: int = 0  # a running mean, for estimates; no hold depends on it

    def hold(self, size: Size, allowance: int, ease: int = 0) -> Usage:
        """The most that the call should bill. Each step of `ease` halves the margins that are guesses."""
        cap = size.max_output
        # A cap above the allowance shows that long answers are expected, but many are just set to "any".
        output = max(self.output, max(allowance, min(cap or 0, 2 * allowance)) >> ease)
        if cap == 0:
            output = 0
        elif cap and not self.probation:
            # Short talk keeps to a cap even where a hard question's thinking is billed on top of it.
            output = min(output, max(cap, allowance // _CAPPED_PART >> ease))
        return Usage(self.most_input(size, ease), 0, output * size.choices)

    def most_input(self, size: Size, ease: int = 0) -> int:
        prompt = size.known + size.dense + (size.text - size.dense) * self.rate // 1000
        prompt += _TEMPLATE + self.hidden + size.pictures * max(self.picture, IMAGE_SIZE)
        if self.bills_encoding:
            prompt += size.picture_bytes + size.file_bytes
        if size.unseen or size.files:
            prompt += max(self.added, (_ADDED + size.file_bytes // _FILE_BYTES_PER_TOKEN) >> ease)
        return prompt

    def after(self, size: Size, usage: Usage) -> Self:
        """With one more call's bill as evidence."""
        margin = self._after_prompt(size, usage.input + usage.cached - size.known)
        if size.max_output == 0:
            return margin
        output, probation = usage.output // size.choices, self.probation
        if size.max_output:
            probation = _PROBATION if output > size.max_output + _CAP_SLACK else max(0, probation - 1)
        believed = min(output, _BELIEVED)
        return margin._replace(
            output=_peak(self.output, output),
            probation=probation,
            typical_output=(7 * (self.typical_output or believed) + believed) // 8,
        )

    def _after_prompt(self, size: Size, billed: int) -> Self:
        """What the text does not explain is put down to the part of the request that is least known."""
        if not (size.unseen or size.files or size.pictures):
            if size.text < _TELLING_TEXT:
                return self._replace(hidden=_peak(self.hidden, billed - size.text))
            rate = min(max(_peak(self.rate, 1000 * billed // size.text), _LEAST_RATE), _MOST_RATE)
            return self._replace(rate=rate, hidden=_peak(self.hidden, billed - size.text))
        margin, rest = self, billed - estimate(size.text)
        if encoded := size.picture_bytes + size.file_bytes:
            if rest < encoded // 8:
                margin = self._replace(bills_encoding=False)
            elif _DEAR_PICTURE * (size.pictures + size.files) < rest <= encoded and not size.unseen:
                return self._replace(bills_encoding=True)
        if size.unseen or size.files:
            return margin._replace(added=_peak(self.added, rest))
        # Twice, since the next picture may well be larger.
        return margin._replace(picture=_peak(self.picture, 2 * rest // size.pictures))

    def merge(self, other: "Margin") -> "Margin":
        return Margin._make(map(max, self, other))


def _peak(margin: int, seen: int) -> int:
    return int(max(margin * _FADING, min(seen, max(_BELIEVED, 2 * margin)) * _HEADROOM))
