import pytest

from tests.relay.station import Station


@pytest.fixture
async def station(tmp_path, caplog):
    async with Station(tmp_path) as running:
        yield running
    assert not [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"]
