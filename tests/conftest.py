import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def earlier_garbage_is_collected():
    """Tests check the log, where a library's finalizer would report another file's leftovers."""
    gc.collect()
