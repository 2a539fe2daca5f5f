"""A request for each API and each form of its answer, for any HTTP client to send."""

import io
import json
import wave
from typing import NamedTuple

from tests.support.answers import PIXEL

BOUNDARY = "a boundary"
HELLO = [{"role": "user", "content": "hello"}]
PNG = b"\x89PNG\r\n\x1a\n\r\n--a bound" + bytes(range(256))


def wav(seconds):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000 * seconds))
    return file.getvalue()


class Example(NamedTuple):
    target: str  # the path and the query, under the vendor's origin
    body: dict  # a form, if any value is bytes
    purpose: str = "chat"
    model: str = "main"
    extra_headers: dict | None = None

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def is_form(self):
        return any(isinstance(value, bytes) for value in self.body.values())

    @property
    def headers(self):
        kind = f'multipart/form-data; boundary="{BOUNDARY}"' if self.is_form else "application/json"
        return {"Content-Type": kind, **(self.extra_headers or {})}

    @property
    def data(self):
        if not self.is_form:
            return json.dumps(self.body).encode()
        data = b""
        for name, value in self.body.items():
            file = '; filename="文件"\r\nContent-Type: application/octet-stream' * isinstance(value, bytes)
            data += f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'.encode()
            data += (value if file else value.encode()) + b"\r\n"
        return data + f"--{BOUNDARY}--\r\n".encode()


def _named(target, purpose="chat", model="main", **body):
    return Example(target, {"model": model, **body}, purpose, model)


def _heard(route, model="whisper-1", **body):
    return _named(f"/v1/audio/{route}", "transcription", model, file=wav(3), **body)


def _ranked(target, model):
    return _named(target, "rerank", model, query="hello", documents=["one", "two"])


def _drawn(route, model, **body):
    return _named(f"/v1/images/{route}", "image", model, prompt="a weir", **body)


_CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "hello"}]}]}
_GEMINI = "/v1beta/models"
_VERTEX = "/v1/projects/p/locations/global/publishers"
_AZURE = "/openai/deployments/main"
_DASHSCOPE = "/api/v1/services"
_QWEN = _named(f"{_DASHSCOPE}/aigc/text-generation/generation", input={"messages": HELLO})
_MULTIMODAL = f"{_DASHSCOPE}/aigc/multimodal-generation/generation"
_SEEN = [{"role": "user", "content": [{"text": "hello"}, {"image": f"data:image/png;base64,{PIXEL}"}]}]

EXAMPLES = {
    "chat": _named("/v1/chat/completions", messages=HELLO),
    "chat stream": _named("/v1/chat/completions", messages=HELLO, stream=True),
    "completions": _named("/v1/completions", prompt="hello"),
    "completions stream": _named("/v1/completions", prompt="hello", stream=True),
    "responses": _named("/v1/responses", input=HELLO),
    "responses stream": _named("/v1/responses", input=HELLO, stream=True),
    "messages": _named("/v1/messages", messages=HELLO, max_tokens=500),
    "messages stream": _named("/v1/messages", messages=HELLO, max_tokens=500, stream=True),
    "embeddings": _named("/v1/embeddings", "embedding", input="hello"),
    "pictures": _drawn("generations", "cogview-4", n=2),
    "pictures by tokens": _drawn("generations", "gpt-image-1"),
    "pictures stream": _drawn("generations", "gpt-image-1", stream=True),
    "picture edit": _drawn("edits", "gpt-image-1", image=PNG),
    "picture variation": Example("/v1/images/variations", {"image": PNG, "n": "2"}, "image", "dall-e-2"),
    "volcengine pictures": _drawn(
        "generations", "doubao-seedream-4-0", image=f"data:image/png;base64,{PIXEL}"
    ),
    "speech": _named("/v1/audio/speech", "speech", input="你好 world", voice="alloy"),
    "speech events": _named("/v1/audio/speech", "speech", input="hello", voice="alloy", stream_format="sse"),
    "transcription": _heard("transcriptions"),
    "transcription by tokens": _heard("transcriptions", "gpt-4o-transcribe"),
    "transcription stream": _heard("transcriptions", "gpt-4o-transcribe", stream="true"),
    "transcription as text": _heard("transcriptions", response_format="text"),
    "translation": _heard("translations", response_format="verbose_json"),
    "cohere rerank": _ranked("/v2/rerank", "rerank-v3.5"),
    "jina rerank": _ranked("/v1/rerank", "jina-reranker-v3"),
    "siliconflow rerank": _ranked("/v1/rerank", "BAAI/bge-reranker-v2-m3"),
    "azure chat": Example(f"{_AZURE}/chat/completions?api-version=2024-10-21", {"messages": HELLO}),
    "azure embeddings": Example(f"{_AZURE}/embeddings?api-version=2024-10-21", {"input": "hi"}, "embedding"),
    "azure responses": _named("/openai/responses?api-version=2025-04-01-preview", input=HELLO),
    "gemini": Example(f"{_GEMINI}/main:generateContent", _CONTENTS),
    "gemini events": Example(f"{_GEMINI}/main:streamGenerateContent?alt=sse", _CONTENTS),
    "gemini array": Example(f"{_GEMINI}/main:streamGenerateContent", _CONTENTS),
    "gemini picture": Example(f"{_GEMINI}/flash-image:generateContent", _CONTENTS, "image", "flash-image"),
    "gemini embeddings": Example(
        f"{_GEMINI}/main:batchEmbedContents",
        {"requests": [{"model": "models/main", "content": _CONTENTS["contents"][0]}]},
        "embedding",
    ),
    "imagen": Example(
        f"{_GEMINI}/imagen-4:predict",
        {"instances": [{"prompt": "a weir"}], "parameters": {"sampleCount": 3}},
        "image",
        "imagen-4",
    ),
    "vertex": Example(f"{_VERTEX}/google/models/main:streamGenerateContent?alt=sse", _CONTENTS),
    "vertex embeddings": Example(
        f"{_VERTEX}/google/models/text-embedding-005:predict",
        {"instances": [{"content": "one"}, {"content": "two"}]},
        "embedding",
        "text-embedding-005",
    ),
    "vertex messages": Example(
        f"{_VERTEX}/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict",
        {"messages": HELLO, "max_tokens": 500, "stream": True},
        model="claude-haiku-4-5@20251001",
    ),
    "ollama chat": _named("/api/chat", messages=HELLO, stream=False),
    "ollama chat stream": _named("/api/chat", messages=HELLO),
    "ollama generate": _named("/api/generate", prompt="hello"),
    "ollama embed": _named("/api/embed", "embedding", input="hello"),
    "dashscope": _QWEN,
    "dashscope stream": _QWEN._replace(extra_headers={"X-DashScope-SSE": "enable"}),
    "dashscope picture": _named(_MULTIMODAL, "image", "qwen-image-edit", input={"messages": _SEEN}),
    "dashscope speech": _named(_MULTIMODAL, "speech", "qwen3-tts-flash", input={"text": "你好"}),
    "dashscope task": _named(
        f"{_DASHSCOPE}/aigc/text2image/image-synthesis", "image", input={"prompt": "a"}, parameters={"n": 2}
    ),
    "dashscope embeddings": _named(
        f"{_DASHSCOPE}/embeddings/text-embedding/text-embedding", "embedding", input={"texts": ["hello"]}
    ),
    "dashscope rerank": _named(
        f"{_DASHSCOPE}/rerank/text-rerank/text-rerank", "rerank", input={"query": "a", "documents": ["b"]}
    ),
    "minimax chat": _named("/v1/text/chatcompletion_v2", messages=HELLO, stream=True),
    "minimax speech": _named("/v1/t2a_v2?GroupId=1", "speech", text="你好"),
    "minimax speech stream": _named("/v1/t2a_v2?GroupId=1", "speech", text="你好", stream=True),
    "minimax pictures": _named("/v1/image_generation", "image", prompt="a weir", n=2),
    "volcengine speech": Example(
        "/api/v1/tts",
        {"app": {"cluster": "volcano_tts"}, "request": {"text": "你好"}},
        "speech",
        "volcano_tts",
    ),
}
