from tests.store.conftest import patience, redis_server

__all__ = ["patience", "redis_server"]
