from tests.core.conftest import clock, start
from tests.store.conftest import patience, redis_server

__all__ = ["clock", "patience", "redis_server", "start"]
