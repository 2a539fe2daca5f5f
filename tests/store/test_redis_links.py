"""Each way to reach Redis: one server, Sentinel and Cluster, plain and over TLS."""

import asyncio
import gc
import sys
from contextlib import ExitStack, suppress

import pytest

from botweir.common.text import BotweirError
from botweir.settings.parse import SettingsError, parse
from botweir.store.redis.server import OutageError, Server
from tests.support.docs import examples
from tests.support.nodes import agree, cut_the_log, share_everything
from tests.support.programs import certificate
from tests.support.qq import until
from tests.support.redis import RedisServer, cluster_of
from tests.support.stores import call


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(params=["plain", "tls"])
def tls(request):
    return request.getfixturevalue("pem") if request.param == "tls" else None


@pytest.fixture
def start():
    """Starts servers. Ask for it before `stores`, so that they outlive the nodes."""
    with ExitStack() as stack:
        yield lambda *lines, **options: stack.enter_context(RedisServer(*lines, **options))


def address(kind, servers, tls, path="", login="", **options):
    if tls:
        options |= {"ssl_ca_certs": tls, "ssl_certfile": tls, "ssl_keyfile": tls}
    hosts = ",".join(f"127.0.0.1:{server.tls_port or server.port}" for server in servers)
    query = "&".join(f"{name}={value}" for name, value in options.items())
    return f"redis{'s' if tls else ''}+{kind}://{login}{hosts}{path}?{query}"


@pytest.fixture(scope="module")
def lone_cluster():
    with RedisServer(cluster=True) as server:
        cluster_of([server])
        yield server


async def unclosed(server, caplog):
    """What redis-py says of connections that were left to the garbage collector."""

    def only_the_tests_own_client():
        gc.collect()
        return server.client.info("clients")["connected_clients"] == 1

    await until(only_the_tests_own_client)
    return [line for line in caplog.messages if "Unclosed" in line]


async def test_tls_and_a_password_that_is_never_shown(start, stores, pem, caplog):
    server = start("requirepass s3cret/@", "tls-auth-clients no", tls=pem)
    stores.url = f"rediss://:s3cret%2F@@127.0.0.1:{server.tls_port}/2?ssl_ca_certs={pem}"
    await share_everything(stores)
    wrong = await stores.open("c", url=stores.url.replace("%2F", "-wrong"))
    await until(lambda: "password" in wrong.problems["redis"].en)
    untrusting = await stores.open("d", url=stores.url.partition("?")[0])
    await until(lambda: "certificate" in untrusting.problems["redis"].en)
    assert "s3cret" not in caplog.text


async def test_sentinels_with_a_password_of_their_own(start, stores, tls, caplog):
    master = start("requirepass data", tls=tls)
    sentinel = start(
        f"sentinel monitor main 127.0.0.1 {master.tls_port or master.port} 1",
        "sentinel auth-pass main data",
        "requirepass watch",
        sentinel=True,
        tls=tls,
    )
    stores.url = address("sentinel", [sentinel], tls, "/main/3", ":data@", sentinel_password="watch")
    await share_everything(stores)
    wrong = await stores.open("c", url=stores.url.replace("=watch", "=watch-wrong"))
    await until(lambda: "password" in wrong.problems["redis"].en)
    assert not wrong.healthy and "watch-wrong" not in caplog.text


async def test_a_cluster(start, stores, tls):
    servers = [start(cluster=True, tls=tls) for _ in range(3)]
    cluster_of(servers)
    for prefix in ("one", "two", "three"):
        stores.url = address("cluster", servers[:2], tls, prefix=prefix)
        await share_everything(stores)
    node = await stores.open("a")
    await cut_the_log(node)
    assert await node.server.call("HLEN", node.server.key("snapshot"))
    await agree([node, await stores.open("new")], 10)


async def test_a_cluster_that_fails_over(start, stores, tls):
    master, replica = (start("repl-diskless-sync-delay 0", cluster=True, tls=tls) for _ in range(2))
    cluster_of([master], replica)
    stores.url = address("cluster", [master, replica], tls)
    a, b = await stores.open("a"), await stores.open("b")
    await a.settle(call(1), [])
    await agree([a, b], 1)
    master.kill()
    await b.settle(call(10), [])
    replica.cluster("FAILOVER", "TAKEOVER")
    await agree([a, b, await stores.open("new")], 11)


@pytest.mark.parametrize("turns", range(1, 5))
async def test_a_disconnect_that_is_interrupted_still_closes_a_cluster(lone_cluster, caplog, turns):
    server = Server(address("cluster", [lone_cluster], None))
    await server.time()
    interrupted = asyncio.create_task(server.disconnect())
    for _ in range(turns):
        await asyncio.sleep(0)
    interrupted.cancel()
    await server.disconnect()
    await asyncio.wait([interrupted])
    del server, interrupted
    assert not await unclosed(lone_cluster, caplog)


async def test_a_call_that_outlasts_a_disconnect_leaves_nothing_open(lone_cluster, caplog):
    server = Server(address("cluster", [lone_cluster], None))
    waiting = asyncio.create_task(server.call("BLPOP", "gate", 60, deadline=60))
    await until(lambda: lone_cluster.client.info("clients")["blocked_clients"])
    await server.disconnect()
    lone_cluster.client.rpush("gate", 1, 2)
    with suppress(OutageError):
        await waiting
    await server.disconnect()
    del server, waiting
    assert not await unclosed(lone_cluster, caplog)


async def test_a_lasting_fault_has_one_short_cause(start):
    empty, gone = start(cluster=True), start(sentinel=True)
    gone.kill()
    for url, cause in (
        (address("cluster", [empty], None), "the cluster has no slots"),
        (address("sentinel", [gone], None, "/main"), f"connecting to 127.0.0.1:{gone.port}"),
    ):
        server = Server(url)
        with pytest.raises(OutageError, match=cause) as outage:
            await server.call("PING", deadline=60)
        await server.disconnect()
        # An object's address would make each attempt a new line in the log.
        assert "<redis" not in str(outage.value) and len(str(outage.value)) < 400


def test_the_addresses_in_the_manual_are_read():
    (addresses,) = examples("docs/nodes.md", "text")
    assert [Server(line.split()[0]).name.count(",") for line in addresses.splitlines()] == [0, 0, 0, 2, 1]


@pytest.mark.parametrize(
    "url",
    [
        "redis://:s3cret/x@localhost",
        "redis://:s3cret?x@localhost",
        "redis://:s3cret@localhost:port",
        "redis://:s3cret@",
        "redis://:s3cret@localhost?perfix=a",
        "redis://:s3cret@localhost?prefix={a}",
        "redis+sentinel://:s3cret@localhost",
        "redis://:s3cret@localhost?ssl_ca_certs=ca.pem",
        "redis+socket://:s3cret@localhost",
    ],
)
def test_a_bad_address_is_refused_without_its_password(url):
    with pytest.raises(BotweirError, match="address cannot be read") as refusal:
        parse({"store": url})
    assert "s3cret" not in str(refusal.value)


def test_redis_without_its_client_is_a_mistake_in_the_settings(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(SettingsError, match="pip install redis"):
        parse({"store": "redis://localhost"})
