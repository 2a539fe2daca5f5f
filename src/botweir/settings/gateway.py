"""Settings that only the gateway reads."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from ..common.text import Text
from . import typed
from .fields import About, Line, Name, Section, Shape, Switch, Whole, length_in

LLM_KEY_ENV = "BOTWEIR_LLM_KEY"

# None of these quotes the value back: it may hold a key.
_NOT_AN_ADDRESS = Text("give a full address, such as {example}", "请填写完整的地址，如 {example}")
_HAS_PASSWORD = Text("the address must not hold a name or password", "地址中不能包含用户名或密码")
_NOT_A_VARIABLE = Text(
    "give the name of an environment variable, such as MY_KEY, and not the key itself",
    "请填写环境变量的名称（如 MY_KEY），而不是密钥本身",
)
_NOT_A_ROUTE = Text(
    "give only the path after the base URL, such as videos or GET videos/*",
    "请只填写接口地址之后的路径，如 videos 或 GET videos/*",
)
_ROUTE = re.compile(r"(?:(GET|POST|PUT|PATCH|DELETE)\s+)?/*([^\s?#]+?)/*", re.IGNORECASE)


def _address(example: str, *schemes: str) -> AfterValidator:
    def check(value: str) -> str:
        if not (address := typed.plain(value)):
            return ""
        try:
            parts = urlsplit(address)
            is_whole = parts.scheme in schemes and parts.port != 0
            is_whole = is_whole and bool(re.fullmatch(rb"[\w.:-]+", (parts.hostname or "").encode("idna")))
        except ValueError:
            is_whole = False
        if not is_whole or re.search(r"[\s\\]", address):
            raise typed.Unreadable(_NOT_AN_ADDRESS, example=example)
        if "@" in parts.netloc:
            raise typed.Unreadable(_HAS_PASSWORD)
        return address

    return AfterValidator(check)


def _variable(name: str) -> str:
    if not re.fullmatch(r"([A-Za-z_]\w*)?", name, re.ASCII):
        raise typed.Unreadable(_NOT_A_VARIABLE)
    return name


def _route(value: str) -> str:
    found = _ROUTE.fullmatch(typed.plain(value))
    if not found or "://" in value or found[2] == "/":
        raise typed.Unreadable(_NOT_A_ROUTE)
    return f"{found[1].upper()} {found[2]}" if found[1] else found[2]


Routes = Annotated[
    tuple[Annotated[Name, AfterValidator(_route)], ...], BeforeValidator(typed.items), Shape("list")
]
BaseUrl = Annotated[Line, _address("https://api.deepseek.com/v1", "http", "https")]
BotUrl = Annotated[Line, _address("ws://127.0.0.1:8080/onebot/v11/ws", "ws", "wss")]
Variable = Annotated[Line, AfterValidator(_variable)]


class ProviderRow(Section):
    id: Annotated[Name, About("Id", "ID", "The bot reaches it at /to/<id>.", "机器人通过 /to/<ID> 访问它。")]
    base_url: Annotated[
        BaseUrl, About("Base URL", "接口地址", "Empty: the default upstream.", "留空则用默认服务商。")
    ] = ""
    model: Annotated[
        Line,
        Field(max_length=200),
        About("Model", "模型", "Needed only for a fallback.", "仅用于回退时才需要填写。"),
    ] = ""
    api_key_env: Annotated[
        Variable,
        About(
            "Key variable",
            "密钥环境变量",
            "The environment variable that holds its key. Empty: the bot sends its own.",
            "存放密钥的环境变量名。留空则使用机器人自己的密钥。",
        ),
    ] = ""
    routes: Annotated[
        Routes,
        About(
            "Routes booked by the call",
            "按次计费的接口",
            "Paid routes that botweir cannot read, such as POST videos. A star stands for anything.",
            "botweir 读不懂的收费接口，如 POST videos。星号代表任意内容。",
        ),
    ] = ()
    free_routes: Annotated[
        Routes,
        About(
            "Free routes",
            "免费接口",
            "Other routes that cost nothing, such as GET videos/*.",
            "其他不收费的接口，如 GET videos/*。",
        ),
    ] = ()


class GatewaySettings(Section):
    host: Annotated[
        Name,
        AfterValidator(typed.plain),
        About(
            "Listen on",
            "监听地址",
            "Beyond loopback, callers need the client key.",
            "监听本机以外的地址时，调用方需要客户端密钥。",
        ),
    ] = "127.0.0.1"
    port: Annotated[Whole, Field(le=65535), About("Port", "端口")] = 8720
    llm: Annotated[
        BaseUrl,
        About("Default upstream", "默认服务商", "The LLM vendor's base URL.", "LLM 服务商的接口地址。"),
    ] = ""
    llm_key_env: Annotated[
        Variable,
        About(
            "Key variable",
            "密钥环境变量",
            "If this variable is set, its key replaces the bot's own.",
            "若设置了该环境变量，则用其中的密钥代替机器人自己的密钥。",
        ),
    ] = LLM_KEY_ENV
    bot: Annotated[
        BotUrl,
        About("Bot", "机器人", "The bot's OneBot WebSocket.", "机器人的 OneBot 反向 WebSocket 地址。"),
    ] = ""
    qq: Annotated[
        tuple[BotUrl, ...],
        BeforeValidator(typed.items),
        Shape("list"),
        About(
            "QQ clients that listen",
            "正向 WebSocket 的协议端",
            "For forward WebSocket. The bot dials /ws for the first, /ws/2 for the second, and so on.",
            "用于正向 WebSocket。机器人连接 /ws 对应第一个，/ws/2 对应第二个，依此类推。",
        ),
    ] = ()
    probation_ms: Annotated[
        Whole,
        Field(le=60_000),
        length_in("milliseconds"),
        About(
            "Probation (ms)",
            "观察期（毫秒）",
            "How long the bot may take to refuse a new OneBot connection. Messages wait meanwhile.",
            "机器人拒绝一个新 OneBot 连接最多需要多久。在此期间消息会等待。",
        ),
    ] = 1000
    loose_commands: Annotated[
        Switch,
        About(
            "A command needs no space after it",
            "指令后无需空格",
            "On: /bp7 and /bpalice count as /bp, as NoneBot reads them. Off suits AstrBot.",
            "开启时 /bp7 和 /bpalice 都算作 /bp，与 NoneBot 的解析一致。AstrBot 可关闭。",
        ),
    ] = True
    drain_seconds: Annotated[
        Whole,
        Field(le=3600),
        length_in("seconds"),
        About(
            "Drain (seconds)",
            "退出等待（秒）",
            "How long calls in flight may take to end at shutdown.",
            "退出时等待进行中的调用结束的时间。",
        ),
    ] = 30
