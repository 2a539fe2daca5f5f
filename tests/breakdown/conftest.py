from tests.core.conftest import clock, start  # noqa: F401
from tests.store.conftest import patience, redis_server  # noqa: F401
