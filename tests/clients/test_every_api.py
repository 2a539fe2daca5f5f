from botweir import Caller, calls_for
from tests.support.examples import EXAMPLES
from tests.support.http_clients import booked


async def test_the_ledger_equals_the_bill_for_every_api_and_client(weir, watch, any_vendor, post):
    for number, (name, example) in enumerate(EXAMPLES.items(), 1):
        with calls_for(Caller(number, 7)):
            status, _ = await post(any_vendor.url + example.target, example.data, example.headers)
        (call,), line = await booked(weir, str(number)), any_vendor.bill[-1]
        assert (status, call.model, call.purpose, call.user) == (200, example.model, example.purpose, "7"), (
            name
        )
        assert not any("botweir" in f"{header}".lower() for header in line.headers.items())
        if line.is_reported:
            assert (call.input, call.cached, call.output) == tuple(line.usage)[:3], name
    assert len(any_vendor.bill) == len(EXAMPLES)
    assert not weir.problems.current and not weir.metering.open_calls
