"""Who speaks in a message of any API, be it a mapping or an SDK's object."""

from .size import IMAGE_PARTS


def _field(item: object, name: str) -> object:
    return item.get(name) if isinstance(item, dict) else getattr(item, name, None)


def starts_turn(user_message: object, previous_role: str) -> bool:
    """An image straight after a tool result is part of it. Text is not: a turn may end with a tool."""
    content = _field(user_message, "content") if previous_role == "tool" else None
    return not (isinstance(content, list) and any(_field(part, "type") in IMAGE_PARTS for part in content))


def role_of(message: object) -> str:
    """system, user, assistant, or tool for a tool's result and anything else that is mid-turn."""
    role = _field(message, "role")
    if role == "assistant":
        return "assistant"
    if role == "user":
        content = _field(message, "content")
        for part in content if isinstance(content, list) else ():
            if _field(part, "type") == "tool_result":
                return "tool"
        return "user"
    return "system" if role in ("system", "developer") else "tool"
