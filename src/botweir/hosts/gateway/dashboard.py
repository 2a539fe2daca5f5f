"""The admin site, on aiohttp."""

from aiohttp import web

from ...admin.site.server import MOST_BODY_BYTES, AdminSite, SiteRequest
from .bodies import TooLarge, read_request


def site_request(request: web.BaseRequest) -> SiteRequest:
    """Without its body."""
    forwarded_for = request.headers.getall("X-Forwarded-For", ())
    return SiteRequest(
        request.method, request.path, request.query, request.headers, request.remote or "", forwarded_for
    )


async def serve_site(site: AdminSite, request: web.BaseRequest) -> web.Response:
    try:
        body = await read_request(request, MOST_BODY_BYTES)
    except TooLarge:
        return web.json_response({"error": f"The body is over {MOST_BODY_BYTES} bytes."}, status=413)
    except (TimeoutError, web.RequestPayloadError):
        return web.json_response({"error": "The body could not be read."}, status=400)
    status, headers, answer = await site.handle(site_request(request)._replace(body=body))
    return web.Response(status=status, headers=headers, body=answer)
