"""A node is lost with its disk, and `firn restore` makes another from the bucket."""

import json
import os
import shutil
import subprocess

import pytest
from confluent_kafka import TopicPartition

from kafka_clients import EARLIEST, LATEST, TIERED, Broker, noise, offsets_of, result, take, values_of
from nodes import eventually
from pulsar_clients import TopicRoutes, bodies, connect, join, poll
from pulsar_clients import take as receive

pytestmark = pytest.mark.firn_only("Kafka and Pulsar cannot be rebuilt from their buckets")


def firn(node, *arguments):
    command = [node.binary, *arguments, "--data-dir", node.data, "--remote", node.remote_url]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | node.env)


def restore(node):
    done = firn(node, "restore", "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def lose_and_restore(node):
    """Returns the end of each topic's first partition, and the topics that were not tiered."""
    node.kill()
    shutil.rmtree(node.data)
    report = restore(node)
    node.start()
    return {topic["name"]: topic["partitions"][0]["end_offset"] for topic in report["topics"]}, report["not_tiered"]


def count_metadata(node, kind):
    """Metadata is uploaded some seconds after it first changes. A drain would not wait, but would offload all records."""
    return sum(key.startswith(f"metadata/{kind}") for key in node.remote_objects())


@pytest.fixture
def broker(new_node):
    broker = Broker(new_node("kafka").start())
    yield broker
    for consumer in broker.consumers:
        consumer.close()
    broker.node.kill()


def test_a_group_and_a_shared_subscription_resume_with_no_offloaded_record_missing(broker):
    node = broker.node
    broker.create("scratch")
    broker.write("scratch", noise(3))
    values = broker.fill_both_tiers("orders")
    with connect(node.pulsar) as client:
        worker = join(client, "orders")
        for offset, message in enumerate(receive(worker, 45)):
            if offset not in (7, 33, 42):
                worker.acknowledge(message)
        eventually(lambda: TopicRoutes(node, "orders").subscription()["msgBacklog"] == 3, what="the acknowledgements")
    for group, offset in ("behind", 25), ("ahead", 45):
        broker.consumer(group).commit(offsets=[TopicPartition("orders", 0, offset)], asynchronous=False)
    eventually(lambda: (count_metadata(node, "groups"), count_metadata(node, "partitions")) == (2, 1), what="the uploads")

    assert lose_and_restore(node) == ({"orders": 40, "scratch": 0}, ["scratch"])
    assert broker.config("orders")["segment.bytes"].value == str(TIERED["segment.bytes"])
    assert broker.offset("scratch", LATEST) == 0
    values[40:] = broker.write("orders", noise(8))
    for group, offset in ("behind", 25), ("ahead", 40):
        member = broker.consumer(group, {"auto.offset.reset": "error"})
        member.subscribe(["orders"])
        assert values_of(take(member, 48 - offset)) == values[offset:]
    with connect(node.pulsar) as client:
        worker = join(client, "orders")
        assert bodies(receive(worker, 10)) == [values[7], values[33], *values[40:]]
        assert poll(worker) is None


def test_running_clients_see_the_truncation_and_go_on(broker):
    broker.create("orders", TIERED)
    producer, failures = broker.producer({"enable.idempotence": True}), []

    def send(values):
        for value in values:
            producer.produce("orders", value, on_delivery=lambda error, _: error and failures.append(error))
        assert producer.flush(60) == 0 and not failures
        return values

    send(noise(45))
    broker.wait_evicted("orders", 40)
    strict, lenient = (broker.reader("orders", 0, 0, {"auto.offset.reset": reset}) for reset in ("error", "latest"))
    assert offsets_of(take(strict, 45)) == offsets_of(take(lenient, 45)) == list(range(45))

    assert lose_and_restore(broker.node) == ({"orders": 40}, [])
    values = send(noise(8))
    assert values_of(take(lenient, 8)) == values
    error = strict.poll(60).error()
    assert "truncation detected at offset 45" in error.str() and "end offset is 40" in error.str(), error
    assert [broker.look_up("orders", place).leader_epoch for place in (EARLIEST, LATEST)] == [0, 1]


def test_a_node_left_running_stops_and_damages_nothing(broker, new_node):
    old, new = broker.node, new_node("kafka")
    values = broker.fill_both_tiers("orders")
    new.remote, new.remote_url = old.remote, old.remote_url
    assert restore(new) == restore(new)
    result(broker.admin.delete_topics(["orders"]))
    assert old.process.wait(30) == 2
    assert f'{new.data}", epoch 1' in (old.home / "output").read_text().splitlines()[-1]
    assert subprocess.run(old.command(), capture_output=True, timeout=60, env=os.environ | old.env).returncode == 2

    assert values_of(Broker(new.start()).read("orders")) == values[:40]
    assert new.stop() == 0
    refused = firn(new, "restore")
    assert refused.returncode == 2 and "holds a node" in refused.stderr


def test_an_encrypted_bucket_is_not_taken_over_without_its_keys(new_node):
    old, new = new_node("kafka"), new_node("kafka")
    subprocess.run([old.binary, "keys", "new", "--keyring", old.home / "ring"], capture_output=True, check=True, timeout=60)
    old.extra = new.extra = ["--set", f"remote.encryption.keyring={old.home / 'ring'}"]
    values = Broker(old.start()).fill_both_tiers("orders")
    new.remote, new.remote_url, owner = old.remote, old.remote_url, old.remote_object("owner")
    refused = firn(new, "restore")
    assert refused.returncode == 2 and "key" in refused.stderr and old.remote_object("owner") == owner
    old.kill()
    assert firn(new, "restore", *new.extra).stdout.splitlines()[1].split() == ["orders", "0", "0", "40"]
    assert values_of(Broker(new.start()).read("orders")) == values[:40]
    new.kill()
