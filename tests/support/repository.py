"""A git repository on loopback, for AstrBot to install from: by `git clone`, or through a GitHub mirror."""

import shutil
import subprocess
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer

from .astrbot import NOT_INSTALLED
from .programs import need

# Only ever asked of the mirror. With the branch named, AstrBot does not ask GitHub for it.
ON_GITHUB = "https://github.com/OWNER/REPOSITORY/tree/main"


class Repository:
    def __init__(self, folder):
        need("git")
        self.folder = folder
        folder.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments, given=None):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=self.folder, input=given, capture_output=True, check=True).stdout

    def publish(self, source, address):
        """Commit `source` as docs/publishing.md says, with its address in the metadata."""
        self.git("rm", "-rq", "--ignore-unmatch", ".")
        shutil.copytree(source, self.folder, dirs_exist_ok=True, ignore=NOT_INSTALLED)
        (self.folder / "requirements.txt").unlink(missing_ok=True)  # or AstrBot would install packages
        with (self.folder / "metadata.yaml").open("a", encoding="utf-8") as metadata:
            metadata.write(f"repo: {address}\n")
        self.git("add", ".")
        self.git("commit", "-qm", "Publish")

    @asynccontextmanager
    async def served(self):
        """Gives the origin. It is a mirror of GitHub, and any `/owner/name` under it can be cloned."""
        app = web.Application()
        app.router.add_get("/{owner}/{name}/info/refs", self._refs)
        app.router.add_post("/{owner}/{name}/git-upload-pack", self._pack)
        app.router.add_get("/{address:.*}/main.zip", self._archive)
        app.router.add_get("/{address:.*}/metadata.yaml", self._metadata)
        async with TestServer(app) as server:
            yield str(server.make_url("")).rstrip("/")

    async def _refs(self, request):
        refs = self.git("upload-pack", "--stateless-rpc", "--advertise-refs", ".")
        greeting = b"001e# service=git-upload-pack\n0000"
        return web.Response(body=greeting + refs, content_type="application/x-git-upload-pack-advertisement")

    async def _pack(self, request):
        pack = self.git("upload-pack", "--stateless-rpc", ".", given=await request.read())
        return web.Response(body=pack, content_type="application/x-git-upload-pack-result")

    async def _archive(self, request):
        return web.Response(body=self.git("archive", "--format=zip", "--prefix=REPOSITORY-main/", "HEAD"))

    async def _metadata(self, request):
        return web.Response(body=self.git("show", "HEAD:metadata.yaml"))
