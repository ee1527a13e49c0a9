"""Fixtures that give a scenario a running server: firn, or with --peer the real Kafka or Pulsar."""

import os
import random
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
import requests

PEER = Path(__file__).resolve().parents[3] / "bench/peers/peer"


def eventually(condition, seconds=60, what="the condition"):
    """Returns the first truthy result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_ports(count=3):
    """The first of `count` free ports in a row, below the range that the kernel hands out."""
    while True:
        port = random.SystemRandom().randrange(10000, 20000, count)
        if not any(listening(port + i) for i in range(count)):
            return port


class Node:
    """`kind` is firn, kafka or pulsar. Its addresses stay the same across restarts."""

    def __init__(self, kind, home, binary=None):
        self.kind, self.home, self.binary = kind, home, binary
        self.port = free_ports()
        self.data, self.remote = home / "data", home / "remote"
        self.kafka = f"127.0.0.1:{self.port}"
        self.admin = f"http://127.0.0.1:{self.port + 1}"
        self.pulsar = f"pulsar://127.0.0.1:{self.port + (2 if kind == 'firn' else 0)}"
        self.remote_url = f"file://{self.remote}"
        self.bucket = None  # One of those in buckets.py, if `remote_url` names it.
        self.extra = []  # Further flags for firn, or KEY=VALUE settings for a peer.
        self.env = {"AWS_EC2_METADATA_DISABLED": "true"}
        self.trusted = True  # Or the file of the authority that signed its certificate.
        self.process = None
        self.remote.mkdir(parents=True, exist_ok=True)

    def command(self):
        if self.kind != "firn":
            return [PEER, self.kind, self.home, str(self.port), *self.extra]
        return [self.binary, "serve", "--data-dir", self.data, "--remote", self.remote_url, "--kafka-listen", self.kafka,
                "--admin-listen", f"127.0.0.1:{self.port + 1}", "--pulsar-listen", f"127.0.0.1:{self.port + 2}",
                "--set", "disk.eviction.threshold=1",  # Local copies stay, however full the disk of this machine is.
                *self.extra]

    def use(self, bucket):
        self.bucket, self.remote_url = bucket, bucket.url
        self.env |= bucket.environment(bucket.endpoint)
        return self

    def remote_objects(self):
        """The size of each object in the node's store, by key."""
        if self.bucket:
            return self.bucket.sizes()
        sizes = {}
        for folder, _, names in os.walk(self.remote):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):  # Deleted since it was listed.
                    sizes[str(path.relative_to(self.remote))] = path.stat().st_size
        return sizes

    def remote_object(self, key):
        return self.bucket.read(key) if self.bucket else (self.remote / key).read_bytes()

    def ready(self):
        assert self.process.poll() is None, (self.home / "output").read_text()[-2000:]
        if self.kind == "kafka":
            return listening(self.port)
        route = "/ready" if self.kind == "firn" else "/admin/v2/persistent/public/default"
        try:
            return requests.get(self.admin + route, timeout=5, verify=self.trusted).ok
        except requests.RequestException:
            return False

    def start(self):
        with open(self.home / "output", "ab") as output:
            self.process = subprocess.Popen(self.command(), stdout=output, stderr=output, env=os.environ | self.env)
        eventually(self.ready, 280, f"{self.kind} to start")
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(120)


def pytest_addoption(parser):
    parser.addoption("--firn", type=lambda path: Path(path).resolve(), help="the firn binary")
    parser.addoption("--peer", action="store_true", help="run against Kafka and Pulsar instead")


def pytest_configure(config):
    if bool(config.option.firn) == config.option.peer:
        raise pytest.UsageError("give either --firn BINARY or --peer")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if config.option.peer and (mark := item.get_closest_marker("firn_only")):
            item.add_marker(pytest.mark.skip(reason=mark.args[0]))


@pytest.fixture(scope="session")
def new_node(request, tmp_path_factory):
    """`new_node("kafka")` is a node of its own, not yet started. The argument names the peer that stands in for firn."""
    nodes = []

    def make(peer):
        binary = request.config.option.firn
        nodes.append(Node("firn" if binary else peer, tmp_path_factory.mktemp("node"), binary))
        return nodes[-1]

    yield make
    for node in nodes:
        node.kill()


@pytest.fixture(scope="session")
def kafka_node(new_node):
    return new_node("kafka").start()


@pytest.fixture(scope="session")
def pulsar_node(new_node):
    return new_node("pulsar").start()


@pytest.fixture
def topic():
    return f"topic-{uuid.uuid4().hex[:12]}"
