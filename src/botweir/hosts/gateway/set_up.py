"""What group budgets need of a gateway, and how much of that is there."""

from collections import deque
from urllib.parse import quote, urlsplit

from ...budget.meters import Call
from ...caller import UNATTRIBUTED
from ...common.problems import log
from ...common.text import Text
from ...host import SetUpStep
from ...weir import Weir
from .access import Access
from .proxy.proxy import Proxy
from .relay.relay import Relay

_RECENT_CALLS = 100
_KEY = "/key/KEY"

_VENDOR = Text("Model calls go on to {vendors}.", "模型调用将转发到 {vendors}。")
_NO_VENDOR = Text(
    "No vendor is set. Start the gateway with --llm and the base URL that the bot uses now.",
    "尚未设置服务商。请在启动网关时用 --llm 指定机器人现在使用的接口地址。",
)
_CALLS = Text("The bot's model calls are arriving.", "已收到机器人的模型调用。")
_NO_CALLS = Text(
    "No model call has come since the start. Make {url} the bot's API base URL.{key}",
    "启动以来还没有收到模型调用。请把机器人的接口地址改为 {url} 。{key}",
)
_WHICH_KEY = Text(" KEY is the client key, in {source}.", "KEY 即客户端密钥，见 {source}。")
_TURNED_AWAY = Text("The last model call was turned away: {why}", "最近一次模型调用被拒绝：{why}")
_RELAY = Text("The relay carries the chats of QQ account {accounts}.", "中继已接通 QQ 账号 {accounts}。")
_NO_BOT = Text(
    "The relay is off. Start the gateway with --bot and the bot's OneBot WebSocket address.",
    "中继未启用。请在启动网关时用 --bot 指定机器人的 OneBot WebSocket 地址。",
)
_NO_QQ = Text(
    "No QQ account is connected. Make {url} the reverse WebSocket of NapCat or your other QQ client.",
    "还没有 QQ 账号接入。请把 NapCat 等协议端的反向 WebSocket 改为 {url} 。",
)
_NO_FORWARD = Text(
    "No QQ account is connected. Make {url} the bot's forward WebSocket.",
    "还没有 QQ 账号接入。请把机器人的正向 WebSocket 改为 {url} 。",
)
_NAMED = Text(
    "The bot names its callers, so group budgets need no relay.", "机器人自己注明了调用者，群额度无需中继。"
)
_TOLD = Text("Calls are charged to their chats.", "调用已能计入各自的群聊或私聊。")
_NOT_YET = Text(
    "No call has been charged to a chat yet. Once the steps above are done, mention the bot in a group.",
    "还没有调用计入任何会话。完成上面几步后，在群里 @机器人 说句话。",
)
_NOT_TOLD = Text(
    "No recent call could be matched to a message. Check that QQ reaches the bot only through the relay.",
    "最近的调用都无法对应到消息。请确认 QQ 只通过中继连接机器人。",
)


class SetUp:
    def __init__(self, weir: Weir, proxy: Proxy, relay: Relay, access: Access, url: str) -> None:
        self._weir = weir
        self._proxy = proxy
        self._relay = relay
        self._access = access
        self._url = url
        self._told: deque[bool] = deque(maxlen=_RECENT_CALLS)
        weir.on_booked(self._booked)

    def base_url(self, provider_id: str | None = None) -> str:
        path = "/v1" if provider_id is None else f"/to/{quote(provider_id, safe='')}"
        return f"{self._url}{_KEY * self._access.key_required}{path}"

    def socket_url(self) -> str:
        is_keyed = self._access.listens_beyond_loopback  # a program on this machine needs no key here
        return f"ws{self._url.removeprefix('http')}{_KEY * is_keyed}/ws"

    def steps(self) -> list[SetUpStep]:
        return [self._vendor(), self._calls(), self._chats(), self._callers()]

    def _vendor(self) -> SetUpStep:
        settings = self._weir.settings
        addresses = (settings.gateway.llm, *(row.base_url for row in settings.providers))
        hosts = ", ".join(dict.fromkeys(urlsplit(address).netloc for address in addresses if address))
        return SetUpStep("vendor", bool(hosts), _VENDOR.format(vendors=hosts) if hosts else _NO_VENDOR)

    def _calls(self) -> SetUpStep:
        if self._proxy.has_call:
            return SetUpStep("calls", True, _CALLS)
        if why := self._proxy.turned_away:
            return SetUpStep("calls", False, _TURNED_AWAY.format(why=why))
        settings = self._weir.settings
        first = settings.providers[0].id if settings.providers and not settings.gateway.llm else None
        key = _WHICH_KEY.format(source=self._access.key_source) if self._access.key_required else ""
        return SetUpStep("calls", False, _NO_CALLS.format(url=self.base_url(first), key=key))

    def _chats(self) -> SetUpStep:
        gateway = self._weir.settings.gateway
        if accounts := self._relay.accounts:
            return SetUpStep("relay", True, _RELAY.format(accounts=", ".join(accounts)))
        if gateway.bot or gateway.qq:
            return SetUpStep(
                "relay", False, (_NO_QQ if gateway.bot else _NO_FORWARD).format(url=self.socket_url())
            )
        return SetUpStep("relay", True, _NAMED) if any(self._told) else SetUpStep("relay", False, _NO_BOT)

    def _callers(self) -> SetUpStep:
        if any(self._told):
            return SetUpStep("callers", True, _TOLD)
        return SetUpStep("callers", False, _NOT_TOLD if self._told and self._relay.accounts else _NOT_YET)

    def _booked(self, call: Call) -> None:
        is_told = call.account != UNATTRIBUTED
        if not self._told:
            log.info("%s", _CALLS)
        if is_told and not any(self._told):
            log.info("%s", _TOLD)
        self._told.append(is_told)
