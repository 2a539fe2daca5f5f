import gzip
import json
import os

import pytest

from botweir.admin.site.server import AdminSite, SiteRequest

TOKEN = "correct horse"


@pytest.fixture(autouse=True)
def _no_token_from_outside(monkeypatch):
    monkeypatch.delenv("BOTWEIR_ADMIN_TOKEN", raising=False)


def request(path="/api/status", body=None, peer="192.0.2.1", forwarded_for=(), **headers):
    headers = {"host": "bot.example:8720"} | {key.replace("_", "-"): v for key, v in headers.items()}
    method, content = ("GET", b"") if body is None else ("POST", json.dumps(body).encode())
    return SiteRequest(method, path, {}, headers, peer, forwarded_for, content)


async def status(site, *arguments, **options):
    return (await site.handle(request(*arguments, **options))).status


async def sign_in(site, token=TOKEN):
    cookie = (await site.handle(request("/sign-in", {"token": token}))).headers["Set-Cookie"]
    assert "HttpOnly; SameSite=Strict" in cookie
    return cookie.partition(";")[0]


async def test_a_token_is_made_once_and_the_environment_wins(start, monkeypatch):
    weir = (await start()).weir
    token, path = AdminSite(weir).token, weir.data_dir / "admin-token"
    assert len(token) >= 32
    assert AdminSite(weir).token == token == path.read_text().strip()
    assert os.name == "nt" or path.stat().st_mode & 0o077 == 0
    path.write_bytes(b"\xef\xbb\xbf mine \r\n")
    assert AdminSite(weir).token == "mine"
    path.write_bytes("mine\u200b\u3000".encode())
    assert AdminSite(weir).token == "mine"
    for unusable in ("mine".encode("utf-16"), b"old\n" + "mine".encode("utf-16-le"), b"old\r\nmine"):
        path.write_bytes(unusable)
        assert len(AdminSite(weir).token) >= 32
        assert "one line of text, saved as UTF-8" in weir.problems.current.pop("admin-token").en
        assert path.read_bytes() == unusable
    monkeypatch.setenv("BOTWEIR_ADMIN_TOKEN", TOKEN)
    assert AdminSite(weir).token == TOKEN


async def test_every_route_needs_the_token(start):
    admin = await start()
    site = AdminSite(admin.weir, TOKEN)
    for method, name in admin.api.routes:
        assert await status(site, f"/api/{name}", {} if method == "POST" else None) == 401
    assert await status(site, authorization="Bearer ") == 401
    assert await status(site, authorization=f"bearer {TOKEN}") == 200


async def test_a_session_outlives_a_restart_but_not_its_time_or_its_token(start):
    admin = await start()
    cookie = await sign_in(AdminSite(admin.weir, TOKEN))
    site = AdminSite(admin.weir, TOKEN)
    assert site.is_admin(request("/", cookie=f"other=1; {cookie}"))
    assert await status(site, cookie=cookie.replace("=1", "=9", 1)) == 401
    assert await status(AdminSite(admin.weir, "another"), cookie=cookie) == 401
    admin.clock.advance(15 * 86_400)
    assert await status(site, cookie=cookie) == 401


async def test_signing_out_ends_every_copy_of_that_session_for_good(start):
    weir = (await start()).weir
    site = AdminSite(weir, TOKEN)
    cookie, other = await sign_in(site), await sign_in(site)
    for n in range(5):
        await status(site, "/sign-in", {"token": f"guess {n}"})
    assert await status(site, "/sign-out", {}, cookie=cookie) == 200
    for running in (site, AdminSite(weir, TOKEN)):
        assert [await status(running, cookie=each) for each in (cookie, other)] == [401, 200]


async def test_guesses_are_limited_however_they_come(start):
    site = AdminSite((await start()).weir, TOKEN)
    cookie = await sign_in(site)
    for _ in range(20):
        assert await status(site, authorization="Bearer outdated") == 401
    for n in range(2):
        assert await status(site, "/sign-in", {"token": f"guess {n}"}) == 401
        assert not site.is_admin(request(authorization=f"Bearer 猜 {n}", forwarded_for=[f"10.0.0.{n}"]))
    locked = await site.handle(request("/sign-in", {"token": TOKEN}))
    assert locked.status == 429
    assert 0 < int(locked.headers["Retry-After"]) <= 300
    assert await status(site, authorization=f"Bearer {TOKEN}") == 429
    assert await status(site, authorization=f"Bearer {TOKEN}", peer="192.0.2.2") == 200
    assert await status(site, cookie=cookie) == 200


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"origin": "http://bot.example:8720"}, 200),
        ({"sec_fetch_site": "same-origin", "origin": "https://proxy.example"}, 200),
        ({"origin": "http://bot.example:9999"}, 403),
        ({"origin": "null"}, 403),
        ({"sec_fetch_site": "same-site"}, 403),
    ],
)
async def test_another_site_changes_nothing(start, headers, expected):
    weir = (await start()).weir
    site = AdminSite(weir, TOKEN)
    change = {"set": {"enabled": False}}
    assert await status(site, "/api/settings", change, cookie=await sign_in(site), **headers) == expected
    assert weir.settings.enabled == (expected == 403)


async def test_only_the_pages_own_files_are_served(start):
    site = AdminSite((await start()).weir, TOKEN)
    script = await site.handle(request("/app.js", accept_encoding="gzip"))
    assert gzip.decompress(script.body) == (await site.handle(request("/app.js"))).body
    assert await status(site, "/app.js", if_none_match=script.headers["ETag"]) == 304
    assert "default-src 'none'" in (await site.handle(request("/"))).headers["Content-Security-Policy"]
    assert await status(site, "/../../pyproject.toml") == 404
