"""The Dockerfile, the compose file and the systemd unit, as far as they go with no engine to run them."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.deploy.neighbours import PORT
from tests.support.docs import ROOT
from tests.support.gateway import COMMAND, environment
from tests.support.programs import missing, need
from tests.support.qq import until

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text("utf-8").replace("\\\n", "")
UNIT = (ROOT / "deploy/botweir.service").read_text("utf-8")
ADDRESSES = {"botweir": "192.0.2.1", "koishi": "192.0.2.2"}


def instruction(name):
    return re.search(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[1]


def by_address(url):
    """Docker would resolve the services' names."""
    return re.sub(r"(?<=//)\w+", lambda name: ADDRESSES[name[0]], url)


@pytest.fixture(scope="module")
def services():
    command = [need("docker-compose"), "-f", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command))["services"]


@pytest.fixture
def inside():
    """Two hosts on one wire, and for each the start of a command that runs there."""
    ip = need("ip")
    if os.geteuid():
        missing("only root can make network namespaces")
    names = {host: f"{host}-test-{os.getpid()}" for host in ADDRESSES}

    def run(command):
        subprocess.run([ip, *command.split()], check=True)

    with ExitStack() as stack:
        for name in names.values():
            run(f"netns add {name}")
            stack.callback(run, f"netns delete {name}")
        run("-n {botweir} link add eth0 type veth peer name eth0 netns {koishi}".format(**names))
        for host, name in names.items():
            for command in (
                f"address add {ADDRESSES[host]}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            ):
                run(f"-n {name} {command}")
        yield {host: [ip, "netns", "exec", name] for host, name in names.items()}


def test_compose_opens_no_port_to_the_world(services):
    ports = {
        name: [port["host_ip"] for port in service.get("ports", ())] for name, service in services.items()
    }
    assert ports == {"permissions": [], **{name: ["127.0.0.1"] for name in ("botweir", "napcat", "koishi")}}


def test_compose_gives_the_gateway_s_folders_to_its_user(services):
    first, gateway = services["permissions"], services["botweir"]
    assert instruction("USER") == "1000:1000"
    assert first["entrypoint"] == ["chown", "-R", instruction("USER"), instruction("WORKDIR")]
    assert first["volumes"] == gateway["volumes"]
    assert gateway["depends_on"]["permissions"]["condition"] == "service_completed_successfully"


async def test_the_container_s_command_serves_other_hosts_at_the_manual_s_addresses(
    services, inside, tmp_path
):
    def run(host, *command, cwd=tmp_path):
        return subprocess.run([*inside[host], *command], cwd=cwd, env=env, capture_output=True, text=True)

    env, log = environment({"BOTWEIR_ADMIN_TOKEN": None}), tmp_path / "log"
    check = [sys.executable, *json.loads(instruction("HEALTHCHECK").partition("CMD")[2])[1:]]
    arguments = [*json.loads(instruction("ENTRYPOINT"))[1:], *map(by_address, services["botweir"]["command"])]
    (tmp_path / "botweir.yaml").write_text(f"gateway: {{llm: '{by_address(f'http://koishi:{PORT}/v1')}'}}\n")
    assert run("botweir", *check).returncode == 1
    with log.open("wb") as output:
        command = [*inside["botweir"], *COMMAND, *arguments]
        gateway = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output)
    try:
        await until(lambda: b"is listening on" in log.read_bytes() or gateway.poll(), 120)
        assert run("botweir", *check).returncode == 0, log.read_text("utf-8")
        assert log.read_text("utf-8").count("container name in place of 127.0.0.1") == 2

        key = (tmp_path / "botweir-data/client-key").read_text().strip()
        manual = (ROOT / "docs/deploy.md").read_text("utf-8")
        urls = [re.search(rf"`({scheme}://botweir:.*?)`", manual)[1] for scheme in ("ws", "http")]
        urls = [by_address(url).replace("KEY", key) for url in urls]
        seen = run("koishi", sys.executable, "-m", "tests.deploy.neighbours", *urls, cwd=ROOT)
        assert not seen.returncode, seen.stderr
        assert json.loads(seen.stdout) == {"refused": [401] * 4, "heard": ["ok"], "calls": 1}
        assert re.search(r"^ *1001 ", run("botweir", *COMMAND, "status").stdout, re.MULTILINE)

        gateway.terminate()
        assert gateway.wait(60) == 0
        assert key not in log.read_text("utf-8")
    finally:
        gateway.kill()


def test_systemd_accepts_the_unit(tmp_path):
    program = re.search(r"^ExecStart=(.*) serve$", UNIT, re.MULTILINE)[1]
    assert program in (ROOT / "docs/deploy.md").read_text("utf-8")
    (unit := tmp_path / "botweir.service").write_text(UNIT.replace(program, sys.executable), "utf-8")
    verified = subprocess.run([need("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    # A key that it does not know is only a warning.
    assert (verified.returncode, unit.name in verified.stderr) == (0, False), verified.stderr
