"""What a budget counts, in what, and over what time."""

from enum import StrEnum
from typing import Literal

from .text import Text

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


PURPOSES: dict[str, Text] = {
    Purpose.CHAT: Text("chat", "对话"),
    Purpose.TOOL: Text("tool steps", "工具调用"),
    Purpose.COMPRESSION: Text("compression", "上下文压缩"),
    Purpose.CAPTION: Text("image captions", "图片转述"),
    Purpose.SUBAGENT: Text("sub-agents", "子代理"),
    Purpose.CRON: Text("scheduled tasks", "定时任务"),
    Purpose.PLUGIN: Text("other plugins", "其他插件"),
    Purpose.EMBEDDING: Text("embeddings", "向量嵌入"),
    Purpose.RERANK: Text("reranking", "重排序"),
    Purpose.IMAGE: Text("pictures", "画图"),
    Purpose.SPEECH: Text("speech", "语音合成"),
    Purpose.TRANSCRIPTION: Text("transcription", "语音识别"),
    Purpose.OTHER: Text("other routes", "其他接口"),
    Purpose.IMPORTED: Text("imported", "导入的记录"),
}

# The fallback model is one that talks. It cannot stand in for these.
NOT_TALK = frozenset(
    (Purpose.EMBEDDING, Purpose.RERANK, Purpose.IMAGE, Purpose.SPEECH, Purpose.TRANSCRIPTION, Purpose.OTHER)
)
