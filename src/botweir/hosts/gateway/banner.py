"""What `botweir serve` prints at the start: its addresses, and what to point at them."""

from urllib.parse import urlsplit

from .server import Gateway


def banner(gateway: Gateway) -> str:
    url, settings, access = gateway.url, gateway.weir.settings.gateway, gateway.access
    is_everywhere = settings.host in ("0.0.0.0", "::")
    lines = [
        f"botweir is listening on {url}"
        + " and every address of this machine 及本机所有地址" * is_everywhere,
        "",
        f"  Dashboard 控制台   {url}/",
        f"      {gateway.site.token_hint.en}",
        f"      {gateway.site.token_hint.zh}",
        "",
        f"  LLM proxy 模型代理 {url}/v1",
    ]
    if settings.llm:
        lines += [
            f"      Make this the bot's API base URL. Calls go on to {_shown(settings.llm)}",
            "      请把机器人的接口地址改为此地址。",
        ]
    else:
        lines += [
            "      Off: give the vendor's base URL with --llm. 未启用：请用 --llm 指定服务商的接口地址。"
        ]
    lines += ["", f"  OneBot 消息中继    ws{url.removeprefix('http')}/ws"]
    if settings.bot:
        lines += [
            f"      Make this NapCat's reverse WebSocket. Events go on to {_shown(settings.bot)}",
            "      请把 NapCat 等协议端的反向 WebSocket 改为此地址。",
        ]
    elif settings.qq:
        lines += [
            f"      Make this the bot's forward WebSocket. It leads to {_shown(settings.qq[0])}",
            "      请把机器人的正向 WebSocket 改为此地址。",
        ]
    else:
        lines += ["      Give the bot's WebSocket with --bot. 请用 --bot 指定机器人的 WebSocket 地址。"]
    if access.key_required:
        lines += [
            "",
            f"  Client key 客户端密钥: {access.key_source}",
            f"      The bot must send it {access.key_place.en}.",
            f"      机器人调用时必须带上此密钥，请{access.key_place.zh}。",
            "      From another machine, dial 从其他机器连接时请用 /ws?botweir_key=KEY",
        ]
    path = gateway.file.path.absolute()
    absent = "" if path.exists() else " (no such file yet 文件尚不存在)"
    lines += ["", f"  {gateway.weir.describe_reset()}"]
    lines += [f"  Settings 配置: {path}{absent}", f"  Data 数据: {gateway.weir.data_dir.absolute()}", ""]
    return "\n".join(lines)


def _shown(address: str) -> str:
    """Without the query, which may hold a token."""
    return urlsplit(address)._replace(query="").geturl()
