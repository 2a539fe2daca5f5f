"""Telling a vendor's paid routes from everything else that a bot posts."""

import pytest

from botweir.llm.routes import free_api, paid_api, recognize
from tests.support.examples import EXAMPLES


@pytest.mark.parametrize("base", ["", "/relay/openai-compatible", "/v1/groups/7"])
def test_every_api_is_known_under_any_base_path(base):
    for example in EXAMPLES.values():
        api, route = recognize("POST", base + example.path)
        assert example.path.endswith(f"/{route}")
        assert paid_api("POST", route) is api
        assert free_api("POST", route) is None
        assert recognize("GET", base + example.path) is None


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/chat/completions", "chat/completions"),
        ("/v1//chat/completions/", "chat/completions"),
        ("/api/paas/v4/chat/completions", "chat/completions"),
        ("/api/paas/v4/images/generations", "images/generations"),
        ("/api/v3/bots/chat/completions", "chat/completions"),
        ("/api/v3/embeddings/multimodal", "embeddings"),
        ("/api/v3/responses", "responses"),
        ("/v1/responses/compact", "responses"),
        ("/compatible-api/v1/reranks", "rerank"),
        ("/v1beta/openai/chat/completions", "chat/completions"),
        ("/anthropic/v1/messages", "messages"),
        ("/beta/completions", "completions"),
        ("/openai/deployments/mine/completions", "completions"),
        ("/api/embeddings", "api/embeddings"),
        ("/v1beta/models/假流式/[特价]gemini-2.5-pro:streamGenerateContent", "generateContent"),
    ],
)
def test_vendors_own_base_paths(path, name):
    assert recognize("POST", path).api.name == name


@pytest.mark.parametrize(
    "path",
    [
        "/api/v10/channels/1/messages",
        "/channels/1/messages",
        "/v2/groups/ABC/messages",
        "/v2/users/ABC/messages",
        "/dms/1/messages",
        "/open-apis/im/v1/messages",
        "/v3/example.org/messages",
        "/bot1:AAA/sendMessage",
        "/api/chat.postMessage",
        "/api/webhooks/1/token",
        "/webhook/v1/messages",
        "/send_group_msg",
        "/messages",
        "/responses",
        "/forms/7/responses",
        "/api/v1/surveys/7/responses",
        "/habits/completions",
        "/chat",
        "/memes/generate",
        "/v1/db/compact",
        "/v1/models/resnet:predict",
        "/rest/v1/generations",
        "/v1/messages/count_tokens",
        "/",
        "",
    ],
)
def test_other_services_are_left_alone(path):
    assert recognize("POST", path, {"authorization": "Bot a"}) is None


def test_an_sdk_is_known_under_a_bare_base_url():
    assert recognize("POST", "/responses", {"x-stainless-lang": "python"}).route == "responses"
    assert recognize("POST", "/claude/messages", {"anthropic-version": "2023-06-01"}).route == "messages"


@pytest.mark.parametrize(
    "asked",
    [
        "GET models",
        "GET v1beta/models/gemini-2.5-pro",
        "GET user/balance",
        "GET dashboard/billing/usage",
        "GET api/tags",
        "GET api/v1/tasks/t-1",
        "POST api/show",
        "POST messages/count_tokens",
        "POST v1beta/models/gemini-2.5-pro:countTokens",
    ],
)
def test_free_routes(asked):
    method, route = asked.split()
    assert free_api(method, route)
    assert not paid_api(method, route)


@pytest.mark.parametrize("route", ["batches", "api/pull", "models/../../batches/a:countTokens", "videos"])
def test_a_route_that_is_not_known_is_neither(route):
    assert not free_api("POST", route)
    assert not paid_api("POST", route)
