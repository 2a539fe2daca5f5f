"""What a budget counts, in what, and over what time."""

from enum import StrEnum
from typing import Literal

Unit = Literal["tokens", "cost", "calls"]
Period = Literal["hour", "day", "week", "month"]


class Purpose(StrEnum):
    CHAT = "chat"
    TOOL = "tool"
    COMPRESSION = "compression"
    CAPTION = "caption"
    SUBAGENT = "subagent"
    CRON = "cron"
    PLUGIN = "plugin"
    EMBEDDING = "embedding"
    RERANK = "rerank"
    IMAGE = "image"
    SPEECH = "speech"
    TRANSCRIPTION = "transcription"
    OTHER = "other"  # a route that the operator has listed, which botweir cannot read
    IMPORTED = "imported"


# The fallback model is one that talks. It cannot stand in for these.
NOT_TALK = frozenset(
    (Purpose.EMBEDDING, Purpose.RERANK, Purpose.IMAGE, Purpose.SPEECH, Purpose.TRANSCRIPTION, Purpose.OTHER)
)
