"""The plugin in AstrBot on Windows, from its install to its removal."""

import asyncio
import io
import shutil
import zipfile

import aiohttp
from yarl import URL

from tests.support.astrbot import BOTWEIR, NOT_INSTALLED, PLUGIN, PROBE, Rig
from tests.support.llm import Answer

# Python takes these from the registry, where editors are known to leave such types.
WRONG_TYPES = """
import mimetypes
for ending in (".js", ".css"):
    mimetypes.add_type("text/plain", ending)
"""


def upload(folder):
    source = shutil.copytree(BOTWEIR, folder / "botweir-main", ignore=NOT_INSTALLED)
    (source / "requirements.txt").unlink()  # or AstrBot would install packages
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for path in (source, *source.rglob("*")):
            file.write(path, path.relative_to(folder))
    form = aiohttp.FormData()
    form.add_field("file", archive.getvalue(), filename="botweir.zip")
    return form


async def test_it_installs_counts_stops_a_group_takes_new_code_and_uninstalls(tmp_path):
    async with Rig({PROBE: None}, prelude=WRONG_TYPES) as rig:

        async def do(action, body):
            done = await rig.api(f"/api/plugin/{action}", body)
            assert done["status"] == "ok", (done, rig.log()[-3000:])

        await do("install-upload", upload(tmp_path))
        await rig.configure(daily_token_limit="2K", block_message="额度用完了")
        assert await rig.tell(1001, 7, "你好") == ["ok"]

        page = await rig.api("/api/plugin/page/entry", name=PLUGIN, page="dashboard")
        address = URL(rig.url + page["data"]["content_path"])
        for name, kind in (("app.js", "text/javascript"), ("app.css", "text/css")):
            async with rig.http.get(address.join(URL(name))) as response:
                assert (response.status, response.content_type) == (200, kind)

        # As an update does: the folder is replaced under a running call, then the plugin is loaded again.
        gate, folder = asyncio.Event(), rig.data / "plugins" / PLUGIN
        rig.llm.script = lambda body: Answer(gate=gate)
        await rig.qq.say(1001, 8, "🐟")
        await rig.until(lambda: rig.llm.in_flight)
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "botweir-main", folder, copy_function=shutil.copyfile)
        gate.set()
        await do("reload", {"name": PLUGIN})
        await rig.drain()

        assert await rig.tell(1001, 9, "再来") == ["额度用完了"]
        calls = [(call["excerpt"], call["used_tokens"]) for call in await rig.ledger(1001)]
        assert (calls, await rig.faults()) == ([("你好", 1000), ("🐟", 1000)], {})

        await do("uninstall", {"name": PLUGIN, "delete_config": True, "delete_data": True})
        assert not folder.exists() and not (rig.data / "plugin_data" / PLUGIN).exists()
        assert await rig.tell(1001, 9, "再来") == ["ok"]
        assert "Traceback" not in rig.log()
