from tests.core.conftest import clock, start  # noqa: F401
