"""What `botweir serve` prints at the start: its addresses, and what to point at them."""

from urllib.parse import urlsplit

from .server import Gateway


def banner(gateway: Gateway) -> str:
    url, settings, access = gateway.url, gateway.weir.settings.gateway, gateway.access
    set_up, providers = gateway.set_up, gateway.weir.settings.providers
    is_everywhere = settings.host in ("0.0.0.0", "::")
    lines = [
        f"botweir is listening on {url}" + " and every address of this machine" * is_everywhere,
        f"botweir 已启动，正在监听 {url}" + " 及本机所有地址" * is_everywhere,
        "",
        f"  Dashboard 仪表盘   {url}/",
        f"      {gateway.site.token_hint.en}",
        f"      {gateway.site.token_hint.zh}",
        "",
    ]
    rows: list[tuple[str | None, str]] = [(None, settings.llm)] if settings.llm or not providers else []
    for name, address in rows + [(row.id, row.base_url or settings.llm) for row in providers]:
        lines.append(f"  LLM proxy 模型代理 {set_up.base_url(name)}{_leads_to(address)}")
    far_side = settings.bot or next(iter(settings.qq), "")
    lines.append(f"  OneBot 消息中继    {set_up.socket_url()}{_leads_to(far_side)}")
    if access.key_required:
        lines.append(f"      KEY is the client key. KEY 即客户端密钥: {access.key_source}")
    lines += ["", "  Group budgets need these steps, which the dashboard ticks off as they are done."]
    lines += ["  群额度需要以下几步，仪表盘会显示完成情况。"]
    for step in set_up.steps():
        lines += [f"  [{'x' if step.is_done else ' '}] {step.text.en}", f"      {step.text.zh}"]
    path = gateway.file.path.absolute()
    absent = "" if path.exists() else " (no such file yet 文件尚不存在)"
    lines += ["", f"  {gateway.weir.describe_reset()}"]
    lines += [f"  Settings 配置: {path}{absent}", f"  Data 数据: {gateway.weir.data_dir.absolute()}", ""]
    return "\n".join(lines)


def _leads_to(address: str) -> str:
    """Without the query, which may hold a token."""
    return address and f"  ->  {urlsplit(address)._replace(query='').geturl()}"
