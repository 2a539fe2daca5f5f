"""What each vendor answers, in its most awkward true form, and what it bills for that."""

import json
from typing import NamedTuple

from botweir import Usage

JSON, SSE = "application/json", "text/event-stream"
# Braces, quotes and a backslash, for whoever splits JSON; and a line that looks like an event.
WORDS = ('你好 {"a": ', "[1]} \\", "\n\ndata: [DONE]\n\n", "再见")
TEXT = "".join(WORDS)
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
SOUND = b"ID3" + bytes(range(256)) * 8
VECTOR = [0.25] * 64


class Asked(NamedTuple):
    path: str
    body: dict  # a form's files are bytes
    prompt: int  # the tokens to bill, of which the answer may say that some were cached
    output: int
    sse: bool = False  # asked for in the query or in a header


class Reply(NamedTuple):
    content_type: str
    data: bytes
    bill: Usage
    is_reported: bool = True  # False: the answer does not say what it cost


def _json(value, bill, is_reported=True):
    return Reply(JSON, json.dumps(value, ensure_ascii=False, indent=1).encode(), bill, is_reported)


def _events(events, bill, end="", newline="\n"):
    lines = [": keep-alive", ""]
    for event in events:
        lines += [f"event: {event['type']}"] if "type" in event else []
        lines += [f"data: {json.dumps(event, ensure_ascii=False)}", ""]
    lines += [f"data: {end}", ""] if end else []
    return Reply(SSE, "".join(line + newline for line in lines).encode(), bill)


def _counts(asked):
    prompt, output = asked.prompt, asked.output
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}


def chat(asked):
    cached = asked.prompt // 4
    usage = _counts(asked) | {"prompt_tokens_details": {"cached_tokens": cached}}
    bill = Usage(asked.prompt - cached, cached, asked.output)
    head = {"id": "c", "created": 1, "model": asked.body.get("model"), "object": "chat.completion"}
    is_text = "prompt" in asked.body
    if not asked.body.get("stream"):
        said = {"text": TEXT} if is_text else {"message": {"role": "assistant", "content": TEXT}}
        reply = _json(
            head | {"choices": [{"index": 0, "finish_reason": "stop", **said}], "usage": usage}, bill
        )
        return reply._replace(data=b"\n\n" + reply.data)
    pieces = [{"text": word} if is_text else {"delta": {"content": word}} for word in (*WORDS, "")]
    pieces[-1]["finish_reason"] = "stop"
    events = [head | {"choices": [{"index": 0, **piece}]} for piece in pieces]
    is_asked = bool((asked.body.get("stream_options") or {}).get("include_usage"))
    events += [head | {"choices": [], "usage": usage}] if is_asked else []
    return _events(events, bill, "[DONE]")._replace(is_reported=is_asked)


def responses(asked):
    part = {"type": "output_text", "text": TEXT, "annotations": []}
    items = [
        {"type": "web_search_call", "id": "s", "status": "completed"},
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]},
    ]
    usage = {"input_tokens": asked.prompt, "output_tokens": asked.output}
    whole = {"id": "resp_1", "object": "response", "status": "completed", "output": items, "error": None}
    whole["usage"] = usage | {"input_tokens_details": {"cached_tokens": 10}}
    bill = Usage(asked.prompt - 10, 10, asked.output, searches=1)
    if not asked.body.get("stream"):
        return _json(whole, bill)
    events = [
        {
            "type": "response.created",
            "response": whole | {"status": "in_progress", "output": [], "usage": None},
        },
        *({"type": "response.output_text.delta", "delta": word} for word in WORDS),
        {"type": "response.completed", "response": whole},
    ]
    return _events(events, bill)


def messages(asked):
    usage = {
        "input_tokens": asked.prompt - 50,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20},
        "output_tokens": asked.output,
    }
    bill = Usage(asked.prompt - 20, 20, asked.output, 30, 20)
    whole = {"id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    if not asked.body.get("stream"):
        return _json(whole | {"content": [{"type": "text", "text": TEXT}], "usage": usage}, bill)
    deltas = ({"type": "text_delta", "text": word} for word in WORDS)
    events = [
        {"type": "message_start", "message": whole | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "ping"},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": asked.output},
        },
        {"type": "message_stop"},
    ]
    return _events(events, bill)


def gemini(asked):
    """Thinking is not among the candidates' tokens, and only a last event with no parts has the count."""
    draws = "image" in asked.path
    picture = 1290 * draws
    usage = {
        "promptTokenCount": asked.prompt - 7,
        "toolUsePromptTokenCount": 7,
        "cachedContentTokenCount": 20,
        "candidatesTokenCount": 5 + picture,
        "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": picture}],
        "thoughtsTokenCount": asked.output - 5,
        "totalTokenCount": asked.prompt + asked.output + picture,
    }
    bill = Usage(asked.prompt - 20, 20, asked.output + picture, image_output=picture, pictures=int(draws))
    parts = [{"text": word} for word in WORDS] + [
        {"inlineData": {"mimeType": "image/png", "data": PIXEL}}
    ] * draws

    def chunk(parts, usage, **more):
        return {"candidates": [{"content": {"role": "model", **parts}, **more}], "usageMetadata": usage}

    if asked.path.endswith(":generateContent"):
        return _json(chunk({"parts": parts}, usage, finishReason="STOP"), bill)
    early = {"promptTokenCount": asked.prompt + 99, "totalTokenCount": asked.prompt + 99}
    events = [*(chunk({"parts": [part]}, early) for part in parts), chunk({}, usage, finishReason="STOP")]
    if not asked.sse:
        return _json(events, bill)
    reply = _events(events, bill, newline="\r\n")
    return reply._replace(data=reply.data.removeprefix(b": keep-alive\r\n\r\n"))


def gemini_embeddings(asked):
    vector = {"values": VECTOR}
    answer = {"embeddings": [vector]} if "requests" in asked.body else {"embedding": vector}
    return _json(answer, Usage(asked.prompt), is_reported=False)


def predict(asked):
    if "imagen" in asked.path:
        count = asked.body["parameters"]["sampleCount"] - 1
        drawn = [{"bytesBase64Encoded": PIXEL, "mimeType": "image/png"}] * count
        return _json(
            {"predictions": [*drawn, {"raiFilteredReason": "one was filtered"}]}, Usage(pictures=count)
        )
    embedded = {"embeddings": {"values": VECTOR, "statistics": {"token_count": asked.prompt}}}
    return _json({"predictions": [embedded] * 2}, Usage(2 * asked.prompt))


def ollama(asked):
    def line(text, **more):
        said = (
            {"response": text}
            if "prompt" in asked.body
            else {"message": {"role": "assistant", "content": text}}
        )
        return {"model": asked.body["model"], "done": False, **said, **more}

    counts = {
        "done": True,
        "prompt_eval_count": asked.prompt,
        "eval_count": asked.output,
        "total_duration": 9**9,
    }
    bill = Usage(asked.prompt, 0, asked.output)
    if asked.body.get("stream") is False:
        return _json(line(TEXT, **counts), bill)
    lines = (json.dumps(item, ensure_ascii=False) + "\n" for item in (*map(line, WORDS), line("", **counts)))
    return Reply("application/x-ndjson", "".join(lines).encode(), bill)


def ollama_embed(asked):
    return _json({"embeddings": [VECTOR], "prompt_eval_count": asked.prompt}, Usage(asked.prompt))


def embeddings(asked):
    data = [{"object": "embedding", "index": 0, "embedding": VECTOR}]
    return _json({"data": data, "usage": _counts(asked._replace(output=0))}, Usage(asked.prompt))


def rerank(asked):
    """The model's name chooses the vendor."""
    results, model = {"results": [{"index": 0, "relevance_score": 0.5}]}, asked.body["model"]
    if model.startswith("rerank-"):
        return _json(results | {"meta": {"billed_units": {"search_units": 1}}}, Usage(searches=1))
    if model.startswith("BAAI/"):
        meta = {
            "billed_units": {"input_tokens": 0},
            "tokens": {"input_tokens": asked.prompt, "output_tokens": 0},
        }
        return _json(results | {"meta": meta}, Usage(asked.prompt))
    results = {"output": results} if "input" in asked.body else results
    return _json(results | {"usage": {"total_tokens": asked.prompt}}, Usage(asked.prompt))


def images(asked):
    count, model = int(asked.body.get("n") or 1), asked.body.get("model", "")
    answer = {"created": 1, "data": [{"b64_json": PIXEL}] * count}
    if "seedream" in model:
        answer["data"].append({"error": {"code": "OutputImageSensitiveContentDetected"}})
        usage = {"generated_images": count, "output_tokens": 16384, "total_tokens": 16384}
        return _json(answer | {"usage": usage}, Usage(0, 0, 16384, image_output=16384, pictures=count))
    if not model.startswith("gpt-image"):
        return _json(answer, Usage(pictures=count))
    details = {"text_tokens": 20, "image_tokens": asked.prompt - 20}
    usage = {"input_tokens": asked.prompt, "output_tokens": 4160, "input_tokens_details": details}
    bill = Usage(asked.prompt, 0, 4160, image_input=asked.prompt - 20, image_output=4160, pictures=count)
    if not asked.body.get("stream"):
        return _json(answer | {"usage": usage}, bill)
    partial = {"type": "image_generation.partial_image", "b64_json": PIXEL, "partial_image_index": 0}
    return _events([partial, {"type": "image_generation.completed", "b64_json": PIXEL, "usage": usage}], bill)


def speech(asked):
    bill = Usage(characters=len(asked.body["input"]))
    if asked.body.get("stream_format") != "sse":
        return Reply("audio/mpeg", SOUND, bill)
    usage = {"input_tokens": asked.prompt, "output_tokens": asked.output}
    events = [{"type": "speech.audio.delta", "audio": PIXEL}, {"type": "speech.audio.done", "usage": usage}]
    return _events(events, bill._replace(input=asked.prompt, output=asked.output, audio_output=asked.output))


def transcription(asked):
    seconds = (len(asked.body["file"]) - 44) // 16_000
    form, bill = asked.body.get("response_format"), Usage(seconds=seconds)
    if form in ("text", "srt"):
        return Reply("text/plain", TEXT.encode(), bill, is_reported=False)
    if form == "verbose_json":
        return _json({"text": TEXT, "language": "zh", "duration": seconds - 0.4}, bill)
    if asked.body.get("model") == "whisper-1":
        return _json({"text": TEXT, "usage": {"type": "duration", "seconds": seconds}}, bill)
    usage = {"type": "tokens", "input_tokens": asked.prompt, "output_tokens": asked.output}
    done = {"text": TEXT, "usage": usage | {"input_token_details": {"audio_tokens": asked.prompt}}}
    bill = Usage(asked.prompt, 0, asked.output, audio_input=asked.prompt, seconds=seconds)
    if asked.body.get("stream") != "true":
        return _json(done, bill)
    deltas = ({"type": "transcript.text.delta", "delta": word} for word in WORDS)
    return _events([*deltas, {"type": "transcript.text.done", **done}], bill, "[DONE]")


def dashscope(asked):
    if text := asked.body["input"].get("text"):
        answer = {"output": {"audio": {"url": "a.wav"}}, "usage": {"characters": 2 * len(text)}}
        return _json(answer, Usage(characters=2 * len(text)))
    if "image" in asked.body["model"]:
        message = {"role": "assistant", "content": [{"image": "a.png"}]}
        output = {"choices": [{"finish_reason": "stop", "message": message}]}
        return _json({"output": output, "usage": {"image_count": 1, "width": 1328}}, Usage(pictures=1))

    def so_far(text, output, reason):
        usage = {"input_tokens": asked.prompt, "output_tokens": output}
        return {
            "output": {
                "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": reason}]
            },
            "usage": usage,
        }

    last, bill = so_far(TEXT, asked.output, "stop"), Usage(asked.prompt, 0, asked.output)
    if not asked.sse:
        return _json(last, bill)
    events = [*(so_far(TEXT[:count], count, "null") for count in (1, 2)), last]
    data = (f"id:1\nevent:result\n:HTTP_STATUS/200\ndata:{json.dumps(event)}\n\n" for event in events)
    return Reply(SSE, "".join(data).encode(), bill)


def dashscope_task(asked):
    bill = Usage(pictures=asked.body["parameters"]["n"])
    return _json({"output": {"task_id": "t-1", "task_status": "PENDING"}}, bill, is_reported=False)


def dashscope_embeddings(asked):
    answer = {"output": {"embeddings": [{"embedding": VECTOR}]}, "usage": {"total_tokens": asked.prompt}}
    return _json(answer, Usage(asked.prompt))


def minimax_speech(asked):
    characters = 2 * len(asked.body["text"])
    piece = {"data": {"audio": SOUND.hex(), "status": 1}, "base_resp": {"status_code": 0}}
    last = piece | {"extra_info": {"usage_characters": characters, "audio_length": 5746}}
    bill = Usage(characters=characters)
    return _events([piece, piece, last], bill) if asked.body.get("stream") else _json(last, bill)


def minimax_images(asked):
    answer = {"data": {"image_urls": ["a.png"] * asked.body["n"]}, "base_resp": {"status_code": 0}}
    return _json(answer, Usage(pictures=asked.body["n"]))


def volcengine_speech(asked):
    bill = Usage(characters=len(asked.body["request"]["text"]))
    return _json({"code": 3000, "message": "Success", "data": PIXEL, "addition": {"duration": "1960"}}, bill)


# By the end of the path.
_SPEAKERS = {
    ("/completions", "/chatcompletion_v2"): chat,
    ("/responses",): responses,
    ("/v1/messages", ":rawPredict", ":streamRawPredict"): messages,
    (":generateContent", ":streamGenerateContent"): gemini,
    (":embedContent", ":batchEmbedContents"): gemini_embeddings,
    (":predict",): predict,
    ("/api/chat", "/api/generate"): ollama,
    ("/api/embed",): ollama_embed,
    ("/embeddings",): embeddings,
    ("/rerank", "/text-rerank"): rerank,
    ("/images/generations", "/images/edits", "/images/variations"): images,
    ("/audio/speech",): speech,
    ("/audio/transcriptions", "/audio/translations"): transcription,
    ("/generation",): dashscope,
    ("/image-synthesis",): dashscope_task,
    ("/text-embedding",): dashscope_embeddings,
    ("/t2a_v2",): minimax_speech,
    ("/image_generation",): minimax_images,
    ("/api/v1/tts",): volcengine_speech,
}


def speaker_of(path):
    """None for a path that costs nothing."""
    return next((speaker for endings, speaker in _SPEAKERS.items() if path.endswith(endings)), None)
