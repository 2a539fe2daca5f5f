from urllib.parse import parse_qsl, urlsplit

from botweir import Caller
from tests.support.docs import ROOT, examples
from tests.support.weirs import spend

PAGE = "docs/reference/api.md"


async def test_the_manuals_requests_work_and_it_lists_every_route(start):
    admin = await start()
    await spend(admin.weir, Caller(900001, 7), 80_000)
    for line in "".join(examples(PAGE, "http")).splitlines():
        method, target, *body = line.split(" ", 2)
        url = urlsplit(target)
        name, query = url.path.removeprefix("/api/"), dict(parse_qsl(url.query))
        assert (await admin.api.handle(method, name, query, "".join(body).encode())).status == 200, line
    group = await admin.group("900001")
    assert (group["remark"], group["budgets"][0]["limit"]) == ("水群", 4_080_000)
    manual = (ROOT / PAGE).read_text("utf-8")
    assert all(f"\n| `{name}` |" in manual for _, name in admin.api.routes)
