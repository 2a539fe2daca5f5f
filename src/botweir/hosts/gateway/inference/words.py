"""Text as it survives a bot's wrapping: its words, whatever became of escapes, case and punctuation."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property

from ....llm.request import Request
from ....llm.roles import role_of, starts_turn

_HEAD, _TAIL = 300, 500
LONGEST = _HEAD + _TAIL

# Chinese has no spaces, so a whole clause is one word. Letters that touch it are another.
_WORD = re.compile(r"[a-z0-9]+|[一-鿿]++(?!\w)|[^\W_a-z0-9]+")  # the middle one only saves time
_WIDE = re.compile("[０-９Ａ-Ｚａ-ｚ]+")
_ESCAPE = re.compile(r"\\(?:((?:u[0-9a-fA-F]{4}\\?)+)|[nrt])|&(?:amp;)*#?\w{2,6};")
_SPACES = {code: " " for code in range(128) if not chr(code).isalnum()}
_MOST_MESSAGES = 40
_ATTACHED = re.compile("image|picture|attach|quote|图片|表情|引用|语音|文件|转发")


def clip(text: str) -> str:
    """Bots put a question at the start or at the end of what they add to it."""
    return text if len(text) <= LONGEST else f"{text[:_HEAD]}\n{text[-_TAIL:]}"


def words_of(text: str) -> list[str]:
    if "\\" in text or "&" in text:
        text = _ESCAPE.sub(_unescape, text)
    if text.isascii():
        return text.lower().translate(_SPACES).split()  # the same, five times as fast
    return _WORD.findall(_WIDE.sub(_narrow, text).lower())


def _narrow(wide: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", wide[0])


def _unescape(escape: re.Match[str]) -> str:
    units = (escape[1] or "0020").replace("\\", "").replace("u", "")
    return bytes.fromhex(units).decode("utf-16-be", "replace")


def weight(words: Iterable[str]) -> int:
    """How much they say. A Chinese character says as much as three letters."""
    return len("".join(words).encode())


def place_of(name: str, text: str) -> int:
    """Where a name last stands in a text, and not as the start of a longer one. -1: nowhere."""
    place = text.rfind(name)
    after = text[place + len(name) : place + len(name) + 1]
    return -1 if after.isascii() and after.isalnum() else place


class Passage:
    """A stretch of a request in which to look for what people said."""

    def __init__(self, text: str) -> None:
        self.text = clip(text)
        self.listed = listed = words_of(self.text)
        self.words = set(listed)
        self.line = f" {' '.join(listed)} "

    @cached_property
    def weight(self) -> int:
        return weight(self.words)


class Prompt:
    """The parts of a request that may show who asked."""

    def __init__(self, request: Request) -> None:
        self._history = history = request.history
        self._texts: list[str] = []  # of the turn, last first
        self.follows_tools = self._has_media = False
        later = ""
        for index in range(len(history) - 1, max(-1, len(history) - _MOST_MESSAGES), -1):
            role = role_of(history[index])
            if role == "user" and (not index or starts_turn(history[index], role_of(history[index - 1]))):
                texts = [*_texts(history[index])]
                self._texts += reversed(texts)
                self._has_media |= len(texts) < len(_parts(history[index]))
            elif role == "tool":
                self.follows_tools |= not self._texts
            elif role != "system" and later != "tool" and self._texts:
                break  # the last answer. A call for tools is none: some bots add instructions after it
            later = role
        self._texts = self._texts or [request.typed or _input(request.rest)]
        # What the user's side has said since the model last answered.
        self.turn = Passage("\n".join(map(clip, reversed(self._texts[:_MOST_MESSAGES]))))
        self._rest = request.rest

    @cached_property
    def _instructions(self) -> list[str]:
        ends = [*self._history[:3], *self._history[3:][-3:]]
        texts = [text for message in ends if role_of(message) == "system" for text in _texts(message)]
        if isinstance(self._rest, dict):
            for field in ("system", "instructions"):
                texts += _texts({"content": self._rest.get(field)})
        return texts

    @cached_property
    def setting(self) -> str:
        """The system prompt, where some bots put the speaker's name or the chat's log."""
        return clip("\n".join(map(clip, self._instructions)))

    @cached_property
    def near(self) -> str:
        """Where the asker's name may stand."""
        return f"{self.setting}\n{self.turn.text}"

    @property
    def shows_attachment(self) -> bool:
        """Whether the turn has a picture or the like, or the words that bots put in its place."""
        return self._has_media or bool(_ATTACHED.search(self.turn.line))

    def holds(self, words: str) -> bool:
        """Whether these very words stand anywhere in the turn or the system prompt, however long."""
        return any(words in text for text in (*self._texts, *self._instructions))


def _input(rest: object) -> str:
    """What is to be embedded or spoken."""
    given = rest.get("input") if isinstance(rest, dict) else rest
    given = given[-1] if isinstance(given, list) and given else given
    return given if isinstance(given, str) else ""


def _parts(message: object) -> list[object]:
    content = message.get("content") if isinstance(message, dict) else None
    return content if isinstance(content, list) else [content]


def _texts(message: object) -> Iterator[str]:
    for part in _parts(message):
        if isinstance(text := part.get("text") if isinstance(part, dict) else part, str):
            yield text
