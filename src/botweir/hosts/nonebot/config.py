"""What the plugin reads from NoneBot's `.env`. The limits themselves are in `botweir.yaml`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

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
