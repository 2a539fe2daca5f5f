"""The dashboard in a browser, and calls for it to show."""

from playwright.async_api import expect

from tests.support.gateway import ADMIN_TOKEN


async def signed_in(page, address, view="today"):
    """`address` is the page's own, with its last slash."""
    await page.goto(f"{address}#token={ADMIN_TOKEN}")
    await expect(page.locator("footer")).to_be_visible()
    assert ADMIN_TOKEN not in page.url
    await page.goto(f"{address}#/{view}")
    return page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def is_served(gateway, group, user=7, text="hello", model="main"):
    headers = {"X-Botweir-Group": str(group), "X-Botweir-User": str(user), "Authorization": "Bearer mock"}
    body = {"model": model, "messages": [{"role": "user", "content": text}]}
    async with gateway.http.post(
        f"{gateway.base_url}/chat/completions", json=body, headers=headers
    ) as answer:
        return '"total_tokens": 1000' in await answer.text()
