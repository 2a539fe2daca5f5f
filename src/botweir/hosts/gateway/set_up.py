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
from .peers import is_loopback
from .proxy.proxy import Proxy
from .relay.relay import Relay

_RECENT_CALLS = 100
_KEY = "/key/KEY"

_VENDOR = Text("Model calls go on to {vendors}.", "模型调用将转发到 {vendors}。")
_NO_VENDOR = Text(
    "No vendor is set. Give the base URL that the bot uses now, with --llm or as gateway.llm in the "
    "settings file.",
    "尚未设置服务商。请用 --llm 或配置文件中的 gateway.llm 指定机器人现在使用的接口地址。",
)
_CALLS = Text("The bot's model calls are arriving.", "已收到机器人的模型调用。")
_NO_CALLS = Text(
    "No model call has come since the start. Make {url} the bot's API base URL.{key}{afar}",
    "启动以来还没有收到模型调用。请把机器人的接口地址改为 {url} 。{key}{afar}",
)
_WHICH_KEY = Text(" KEY is the client key, in {source}.", "KEY 即客户端密钥，见 {source}。")
_FROM_AFAR = Text(
    " From another machine or container, put the gateway's address or container name in place of {host}.",
    "从其他机器或容器连接时，请把 {host} 换成网关的地址或容器名。",
)
_TURNED_AWAY = Text("The last model call was turned away: {why}", "最近一次模型调用被拒绝：{why}")
_RELAY = Text("The relay carries the chats of QQ account {accounts}.", "中继已接通 QQ 账号 {accounts}。")
_NO_BOT = Text(
    "The relay is off. Give the bot's OneBot WebSocket address, with --bot or as gateway.bot in the "
    "settings file.",
    "中继未启用。请用 --bot 或配置文件中的 gateway.bot 指定机器人的 OneBot WebSocket 地址。",
)
_NO_QQ = Text(
    "No QQ account is connected. Make {url} the reverse WebSocket of NapCat or your other QQ client."
    "{key}{afar}",
    "还没有 QQ 账号接入。请把 NapCat 等协议端的反向 WebSocket 改为 {url} 。{key}{afar}",
)
_NO_FORWARD = Text(
    "No QQ account is connected. Make {url} the bot's forward WebSocket.{key}{afar}",
    "还没有 QQ 账号接入。请把机器人的正向 WebSocket 改为 {url} 。{key}{afar}",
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
        return SetUpStep("calls", False, self._pointing(_NO_CALLS, self.base_url(first)))

    def _chats(self) -> SetUpStep:
        gateway = self._weir.settings.gateway
        if accounts := self._relay.accounts:
            return SetUpStep("relay", True, _RELAY.format(accounts=", ".join(accounts)))
        if gateway.bot or gateway.qq:
            step = _NO_QQ if gateway.bot else _NO_FORWARD
            return SetUpStep("relay", False, self._pointing(step, self.socket_url()))
        return SetUpStep("relay", True, _NAMED) if any(self._told) else SetUpStep("relay", False, _NO_BOT)

    def _callers(self) -> SetUpStep:
        if any(self._told):
            return SetUpStep("callers", True, _TOLD)
        return SetUpStep("callers", False, _NOT_TOLD if self._told and self._relay.accounts else _NOT_YET)

    def _pointing(self, step: Text, url: str) -> Text:
        """A step that hands out an address, with what the reader has to fill in."""
        key = _WHICH_KEY.format(source=self._access.key_source) if _KEY in url else ""
        host = urlsplit(url).hostname or ""
        is_one_of_many = self._access.listens_beyond_loopback and is_loopback(host)
        return step.format(url=url, key=key, afar=_FROM_AFAR.format(host=host) if is_one_of_many else "")

    def _booked(self, call: Call) -> None:
        is_told = call.account != UNATTRIBUTED
        if not self._told:
            log.info("%s", _CALLS)
        if is_told and not any(self._told):
            log.info("%s", _TOLD)
        self._told.append(is_told)
