"""Whether what a bot sends is its report of a call that we refused. Only the time and the chat can say."""

from ....guard.complaints import reports_failure
from .heard import Chat, Heard

# After a refusal. Most bots complain at once, and some as slowly as a person types.
_AT_ONCE_MS = 1000
_SOON_MS = 5000
_LATEST_MS = 30_000
_ANSWERING_MS = 15_000  # an answer may come in pieces


def complains_of(chat: Chat, text: str, quoted: str, now: int) -> Heard | None:
    """The message whose refusal this one reports. `quoted` is the id of the message that it quotes."""
    refused = chat.refused
    if refused is None or not text or (age := now - refused.refused_at) > _LATEST_MS:
        return None
    others = [
        ask
        for ask in chat.asks
        if not ask.refused_at
        and (ask.running or now - ask.since < (_ANSWERING_MS if ask.calls else _SOON_MS))
        and (ask.calls or not ask.is_answered or ask.since >= refused.refused_at)
    ]
    if quoted and (named := next((ask for ask in chat.asks if ask.message.id == quoted), None)):
        if not named.refused_at:
            return None
        refused, is_sure = named, True
    else:
        is_sure = not others and now - chat.heard_at > _AT_ONCE_MS and age < _SOON_MS
    # A command may have a result that needs no model.
    if is_sure and not refused.message.commands:
        return refused
    has_answers = any(ask.calls and not ask.running and ask.since > refused.refused_at for ask in others)
    is_latest = age < _AT_ONCE_MS and not has_answers
    return refused if (is_latest or not others) and reports_failure(text) else None
