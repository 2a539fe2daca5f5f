"""The ways in which real vendors fail. Every host must book each of them alike."""

from tests.support.llm import Answer


def _error(status, message, /, **fields):
    return Answer(status=status, error={"error": {"message": message, **fields}})


def _minimax(code, message):
    status = {"status_code": code, "status_msg": message}
    return Answer(error={"id": "1", "choices": None, "usage": None, "base_resp": status})


BILLED = {
    "cut": Answer(hangs_up=True, bills_anyway=True),
    "504": Answer(status=504, bills_anyway=True),
    "524": Answer(status=524, bills_anyway=True),
}
FREE = {
    "400": Answer(status=400),
    "429": _error(429, "You exceeded your current quota, retry in 5s", status="RESOURCE_EXHAUSTED"),
    "500": Answer(status=500),
    "502": Answer(status=502),
    "522": Answer(status=522),
    "error in a 200": _error(200, "overloaded"),
    "base_resp": _minimax(1002, "rate limit"),
    "null choices": Answer(error={"id": "1", "choices": None}),
    "code and msg": Answer(error={"code": 500, "msg": "no channel", "success": False}),
}
NO_BALANCE = {
    "deepseek": _error(402, "Insufficient Balance"),
    "openai": _error(429, "You exceeded your current quota", code="insufficient_quota"),
    "anthropic": _error(400, "Your credit balance is too low"),
    "zhipu": _error(429, "余额不足或无可用资源包", code="1113"),
    "new-api": _error(403, "user quota is not enough", code="insufficient_user_quota"),
    "minimax": _minimax(1008, "insufficient balance"),
}
BAD_KEY = _error(401, "Incorrect API key provided")
