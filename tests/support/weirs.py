"""A host that records what it is told, and calls that spend."""

from botweir import Caller, Refused, Usage
from botweir.host import Host

LADDER = {"action": "fallback_provider", "fallback_provider_id": "cheap", "fallback_token_limit": 10_000}


class RecordingHost(Host):
    has_chat = True

    def __init__(self):
        self.saved, self.told, self.online = {}, [], True

    def fallback_model(self, provider_id):
        return provider_id if provider_id == "cheap" else None

    async def save_settings(self, changed):
        self.saved.update(changed)

    def admins(self):
        return ["9"]

    def ways_to(self, admin):
        return [self.tell] if self.online and admin == "9" else []

    async def tell(self, message):
        self.told.append(message)
        return True


async def spend(weir, caller=None, tokens=1000, model="main", during=None, **options):
    """Make one call. Returns the model that served it, or the reason for the refusal."""
    try:
        async with weir.meter(caller or Caller(1, 7), model, "hello", **options) as call:
            if during:
                await during()
            call.report(
                tokens if isinstance(tokens, Usage) else Usage(tokens - tokens // 10, 0, tokens // 10)
            )
            return call.model
    except Refused as refused:
        return refused.reason


async def spent(weir, by="account", account=""):
    """Tokens in the whole ledger."""
    totals = await weir.store.reports.totals(by, 0, weir.clock.now() + 400 * 86_400_000, account)
    return {key: total.tokens for key, total in totals.items()}
