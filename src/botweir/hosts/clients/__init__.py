"""Meters the paid calls that a program makes with its own HTTP clients."""

from .payers import Payer, Whom, calls_for
from .watch import Watch, watch_clients

__all__ = ["Payer", "Watch", "Whom", "calls_for", "watch_clients"]
