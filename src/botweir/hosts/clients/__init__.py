"""Meters the paid calls that a program makes with its own HTTP clients."""

from .attempt import NOT_ALLOWED
from .payers import Payer, Whom, calls_for
from .watch import Watch, watch_clients

__all__ = ["NOT_ALLOWED", "Payer", "Watch", "Whom", "calls_for", "watch_clients"]
