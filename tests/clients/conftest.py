import pytest

from botweir import Weir, watch_clients
from tests.support.any_vendor import AnyVendor
from tests.support.http_clients import CLIENTS
from tests.support.vendor import Vendor
from tests.support.weirs import RecordingHost


@pytest.fixture
async def weir(tmp_path):
    async with Weir({}, tmp_path, host=RecordingHost()) as weir:
        yield weir


@pytest.fixture
async def watch(weir):
    return watch_clients(weir)


@pytest.fixture
async def any_vendor():
    async with AnyVendor() as vendor:
        yield vendor


@pytest.fixture
async def vendor():
    async with Vendor() as vendor:
        yield vendor


@pytest.fixture(params=CLIENTS)
def post(request):
    """Each library, from each place that it can be called in."""
    return CLIENTS[request.param]
