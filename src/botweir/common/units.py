"""What a budget counts, in what, and over what time."""

from enum import StrEnum
from typing import Literal

Unit = Literal["tokens", "cost", "calls"]
Period = Literal["day", "week", "month"]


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
    IMPORTED = "imported"
