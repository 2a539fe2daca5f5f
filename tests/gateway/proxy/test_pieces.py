"""A body in pieces goes to the vendor whole, in few writes."""

import random

import pytest

from botweir.hosts.gateway.proxy.client import Body


class Writer(list):
    async def write(self, data):
        self.append(data)


@pytest.mark.parametrize("lengths", [[5], [1, 400] * 5000, [1, 400] * 2000 + [3_000_000, 2], [700_000] * 3])
async def test_all_is_written_and_a_large_piece_is_not_copied(lengths):
    pieces, writes = list(map(random.Random(1).randbytes, lengths)), Writer()
    body = Body(pieces)
    await body.write_with_length(writes, None)
    assert (b"".join(writes), body.size) == (b"".join(pieces), sum(lengths))
    assert len(writes) < 50
    assert all(any(write.obj is piece for write in writes) for piece in pieces if len(piece) > 600_000)
