"""What a budget counts in, and over."""

from typing import Literal

Unit = Literal["tokens", "cost", "calls"]
Period = Literal["day", "week", "month"]
