"""What the plugin reads from NoneBot's `.env`. The limits themselves are in `botweir.yaml`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

from ...common.text import BotweirError, Text

_UNKNOWN = Text(
    "{unknown} in .env is not read. Limits go in botweir.yaml; .env takes only {known}.",
    "不会读取 .env 中的 {unknown}。各项限制请写在 botweir.yaml 中；.env 只接受 {known}。",
)
# A bot that also calls a gateway may keep its address and key under names like ours.
_GATEWAY_ENDINGS = ("_key", "_url")

# "/" is refused: it would stand for every path of the server.
UrlPath = Annotated[
    str, StringConstraints(pattern=r"[^/\s]"), AfterValidator(lambda path: f"/{path.strip().strip('/')}/")
]


class Config(BaseModel):
    # NoneBot reads a token that is all digits as a number.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    botweir_config: Path | None = None
    botweir_data_dir: Path = Path("botweir-data")
    botweir_admin_token: str | None = None
    botweir_dashboard_path: UrlPath = "/botweir/"
    botweir_http_exempt: tuple[UrlPath, ...] = ()


def refuse_unknown(names: Iterable[str]) -> None:
    """NoneBot would pass over a limit set in `.env`, or a misspelt path to the settings, in silence."""
    ours = (name for name in names if name.startswith("botweir_") and not name.endswith(_GATEWAY_ENDINGS))
    if unknown := ", ".join(name for name in ours if name not in Config.model_fields):
        raise BotweirError(
            _UNKNOWN.format(unknown=unknown.upper(), known=", ".join(Config.model_fields).upper())
        )
