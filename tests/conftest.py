import gc

import pytest

from tests.support.programs import WINDOWS, missing

collect_ignore = [] if WINDOWS else ["windows"]


@pytest.fixture(scope="module", autouse=True)
def earlier_garbage_is_collected():
    """Tests check the log, where a library's finalizer would report another file's leftovers."""
    gc.collect()


def pytest_runtest_setup(item):
    if WINDOWS and (mark := item.get_closest_marker("posix")):
        missing(mark.args[0])
