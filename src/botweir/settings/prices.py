"""Settings of money: the currency, and the operator's own prices."""

import re
from contextvars import ContextVar
from decimal import Decimal
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, model_validator

from ..common.text import Text
from . import typed
from .fields import ROW_COUNT, ROWS, About, Line, Name, Number, Positive, Section, Shape, Whole, no_row_twice
from .times import Days, Hours

# Round figures for the price of a dollar, where `usd_rate` is empty.
USD_RATES = {"CNY": "7", "USD": "1", "HKD": "7.8", "TWD": "32", "JPY": "150", "EUR": "0.9", "GBP": "0.75"}

_LARGEST_SUM = 10**9
_CODES = {
    **dict.fromkeys(("¥", "元", "块", "rmb", "人民币", "yuan"), "CNY"),
    **dict.fromkeys(("$", "us$", "美元", "美金", "刀"), "USD"),
    "€": "EUR",
    "£": "GBP",
    **{code.lower(): code for code in USD_RATES},
}
_OWN_SIGNS = {"JPY": "¥", "TWD": "元", "HKD": "元"}
SIGNS = "|".join(map(re.escape, sorted(_CODES, key=len, reverse=True)))
_SIGN = re.compile(SIGNS)
_AMOUNTS = ("input", "output", "per_call", "per_picture", "characters", "per_minute")

_TOO_COSTLY = Text("{value} is too large for a sum of money", "{value} 作为金额太大了")
_OTHER_CURRENCY = Text(
    "{value} is not in {currency}, and only dollars can be converted; write the sum in {currency}",
    "{value} 不是 {currency} 金额，而且只有美元可以换算；请按 {currency} 填写",
)
_NO_RATE = Text(
    "{value} is in dollars; set usd_rate, or write the sum in {currency}",
    "{value} 是美元金额；请填写 usd_rate，或按 {currency} 填写",
)
_NO_PRICE = Text(
    "give input and output, or a price for each call, picture, character or minute (0 if it is free)",
    "请填写输入和输出价格，或按次、按图、按字符、按分钟的价格（免费则填 0）",
)
_HALF_A_PRICE = Text(
    "prices for tokens need both input and output (0 if one is free)",
    "按 token 计价时，输入和输出价格都要填写（免费则填 0）",
)
_TWO_PRICES = Text("the model {value} has two rows; keep one", "模型 {value} 有两行价格，请只保留一行")
_NOT_A_HOST = Text(
    "{value} is not an API's host; write it like api.deepseek.com",
    "{value} 不是 API 的域名；请写成 api.deepseek.com 这样的形式",
)


class Currency(NamedTuple):
    code: str
    per_dollar: Decimal | None  # None: nobody knows

    @classmethod
    def of(cls, name: str, usd_rate: Decimal | None) -> Self:
        code = _CODES.get(typed.plain(name).lower(), name.upper())
        usual = Decimal(USD_RATES[code]) if code in USD_RATES else None
        return cls(code, usual if code == "USD" else usd_rate or usual)

    def is_sum(self, word: str) -> bool:
        return bool(_SIGN.search(word)) or word.endswith(self.code.lower())

    def read(self, value: object) -> Decimal:
        """A sum as it was typed, in this currency."""
        text = typed.plain(str(value)).lower()
        if self.code.lower() not in _CODES:
            text = text.removesuffix(self.code.lower())
        signs = set(_SIGN.findall(text)) - {_OWN_SIGNS.get(self.code)}
        bare = _SIGN.sub("", text)
        size = typed.money(value if bare == typed.plain(str(value)).lower() else bare)
        codes = {_CODES[sign] for sign in signs}
        if codes - {self.code}:
            if codes != {"USD"}:
                raise typed.Unreadable(_OTHER_CURRENCY, value, currency=self.code)
            if not self.per_dollar:
                raise typed.Unreadable(_NO_RATE, value, currency=self.code)
            size *= self.per_dollar
        if size > _LARGEST_SUM:
            raise typed.Unreadable(_TOO_COSTLY, value)
        return size


# Of the settings that are being read: a row cannot see the keys beside its list.
reading_in = ContextVar("currency", default=Currency.of("CNY", None))  # noqa: B039


def currency_in(values: object) -> Currency:
    """From settings that are not checked yet. A mistake in either key is named when its turn comes."""
    values = values if isinstance(values, dict) else {}
    try:
        rate = typed.number(values.get("usd_rate"))
    except typed.Unreadable:
        rate = None
    return Currency.of(str(values.get("currency", "CNY")).strip(), rate)


def money(value: object) -> str:
    return f"{reading_in.get().read(value):f}"


def host_of(seller: str) -> str:
    """`host` or `host:port`, from that or from a base URL. Empty if it is neither."""
    try:
        url = urlsplit(seller if "://" in seller else f"//{seller}")
        host = f"[{url.hostname}]" if ":" in (url.hostname or "") else url.hostname or ""
        return host if url.port in (None, 80, 443) else f"{host}:{url.port}"
    except ValueError:
        return ""


def _seller(value: str) -> str:
    host = host_of(typed.plain(value))
    if value and not re.fullmatch(r"[\w.:\[\]-]+", host, re.ASCII):
        raise typed.Unreadable(_NOT_A_HOST, value)
    return host


# A sum of money. One that is typed in dollars is converted.
Money = Annotated[Number, BeforeValidator(money), Shape("money")]


class PriceRow(Section):
    model: Annotated[
        Name,
        About(
            "Model",
            "模型",
            "Also covers its dated names. * matches anything, as in gpt-5*.",
            "同时适用于带日期的名称。* 可匹配任意字符，如 gpt-5*。",
        ),
    ]
    input: Annotated[Money | None, About("Input", "输入")] = None
    cached: Annotated[
        Money | None, About("Cached input", "缓存命中的输入", "Empty: as input.", "留空则按输入价格。")
    ] = None
    cache_write: Annotated[
        Money | None, About("Cache writes", "写入缓存", "Empty: as input.", "留空则按输入价格。")
    ] = None
    output: Annotated[Money | None, About("Output", "输出")] = None
    per_call: Annotated[Money | None, About("Each call", "每次调用")] = None
    per_picture: Annotated[Money | None, About("Each picture drawn", "每张生成的图片")] = None
    characters: Annotated[Money | None, About("A million characters spoken", "每百万字符的语音合成")] = None
    per_minute: Annotated[Money | None, About("Each minute of sound heard", "每分钟的语音识别")] = None
    above: Annotated[
        Whole | None,
        Shape("amount"),
        About("Only for prompts over", "仅限输入超过", "In tokens, such as 32k.", "按 token 计，如 32k。"),
    ] = None
    hours: Hours = ""
    days: Days = ()
    seller: Annotated[
        Line,
        AfterValidator(_seller),
        About(
            "Only from this seller",
            "仅限该服务商",
            "The API's host, such as api.deepseek.com. Empty: any.",
            "API 的域名，如 api.deepseek.com。留空表示不限。",
        ),
    ] = ""

    @model_validator(mode="after")
    def _has_a_price(self) -> Self:
        """A price that was left out by mistake must not make a model free."""
        if all(getattr(self, name) is None for name in _AMOUNTS):
            raise typed.Unreadable(_NO_PRICE)
        tokens = (self.input, self.output, self.cached, self.cache_write)
        if None in tokens[:2] and any(price is not None for price in tokens):
            raise typed.Unreadable(_HALF_A_PRICE)
        return self


def _case(row: PriceRow) -> tuple[object, ...]:
    return row.model.lower(), row.seller, row.above or 0, row.hours, row.days


_RATES = ", ".join(f"{code} {rate}" for code, rate in USD_RATES.items() if code != "USD")

CurrencyName = Annotated[
    Name,
    About(
        "Currency",
        "货币",
        "Of prices and money budgets. A change converts past spend, but not the sums that you typed.",
        "价格和金额额度所用的货币。修改后会换算已有的花费，但不会换算你填写的金额。",
    ),
]
UsdRate = Annotated[
    Positive | None,
    About(
        "Price of one US dollar",
        "美元汇率",
        f"For the built-in prices, which are in dollars. Empty: {_RATES}.",
        f"用于换算以美元计的内置价格。留空则按 {_RATES}。",
    ),
]
PriceRows = Annotated[
    tuple[PriceRow, ...],
    ROW_COUNT,
    ROWS,
    no_row_twice("model", _TWO_PRICES, _case),
    About(
        "Prices",
        "价格",
        "Only where the built-in price is missing or wrong. Tokens are priced by the million.",
        "仅在内置价格缺失或有误时填写。token 按每百万计价。",
    ),
]
