"""Compression and encryption, in a directory and on emulators of the three clouds."""

import json
import re
import subprocess
from contextlib import nullcontext

import pytest
import requests
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ConfigResource

import test_tiered_log
from buckets import BUCKETS
from kafka_clients import MIB, TIERED, Broker, noise, result, values_of
from nodes import eventually
from pulsar_clients import connect, join
from test_minio import LARGE

pytestmark = pytest.mark.firn_only("Kafka leaves compression and encryption to its plug-ins")

KAFKA_STORAGE_ERROR = 56
ZSTD = ["--set", "remote.compression.type=zstd"]


def rotate(node):
    """Returns the new key's id."""
    command = [node.binary, "keys", "new", "--keyring", node.home / "ring", "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True, timeout=60).stdout)["current"]


def await_log(node, text, count=1):
    eventually(lambda: (node.home / "output").read_text().count(text) >= count, what=f"the node to log {text!r}")


@pytest.fixture(params=["file", *BUCKETS])
def bucket(request, tmp_path):
    with BUCKETS[request.param](tmp_path) if request.param in BUCKETS else nullcontext() as bucket:
        yield bucket


@pytest.fixture
def start(new_node, bucket):
    """`start(*flags)` is a broker whose node has a key ring, unless `encrypts` is false."""
    node, brokers = new_node("kafka"), []
    if bucket:
        node.use(bucket)
    rotate(node)

    def start(*flags, encrypts=True):
        node.kill()
        node.extra = [*flags, *(["--set", f"remote.encryption.keyring={node.home / 'ring'}"] if encrypts else [])]
        brokers.append(Broker(node.start()))
        return brokers[-1]

    yield start
    for consumer in (consumer for broker in brokers for consumer in broker.consumers):
        consumer.close()
    node.kill()


def test_order_history_takes_a_third_of_its_local_size(start, topic):
    broker = start(*ZSTD)
    test_tiered_log.test_order_history_outgrows_local_retention_and_reads_back_whole(broker, topic)

    metrics = requests.get(f"{broker.node.admin}/metrics", timeout=60).text.splitlines()
    metrics = dict(line.rsplit(" ", 1) for line in metrics if line.startswith("firn_offload_"))
    local, stored = (int(metrics[f"firn_offload_{name}_total"]) for name in ("bytes", "stored_bytes"))
    assert local > 40 * MIB
    assert stored <= broker.remote_bytes(topic) <= local / 3
    print(f"{broker.remote_bytes(topic)} bytes in the bucket for {local} on the disk")


@pytest.mark.parametrize("encrypts", [True, False], ids=["encrypted", "control"])
def test_the_bucket_shows_no_record_group_or_subscription(start, topic, encrypts):
    broker = start(encrypts=encrypts)
    node, group, subscription = broker.node, "payroll-auditors", "severance-mailer"
    broker.create(topic, TIERED)
    record = {"key": b"employee-4711", "value": b"salary of Ada; " * 7000, "headers": [("approver", b"Babbage")]}
    broker.send(topic, [record] * 45)
    broker.wait_evicted(topic, 30)
    broker.consumer(group).commit(offsets=[TopicPartition(topic, 0, 3)], asynchronous=False)
    with connect(node.pulsar) as client:
        join(client, topic, subscription=subscription).close()

    # A new node uploads a table only once it has something in it.
    eventually(lambda: all(any(f"metadata/{table}-" in key for key in node.remote_objects()) for table in ("groups", "partitions")),
               what="the metadata to be uploaded")
    assert node.stop() == 0
    objects = [node.remote_object(key) for key in node.remote_objects()]
    texts = ["employee-4711", "salary of Ada", "Babbage", group, subscription]
    assert [text for text in texts if any(text.encode() in each for each in objects)] == ([] if encrypts else texts)


def test_large_segments_are_compressed_and_encrypted_in_parts_and_go_with_their_topic(start, topic):
    broker = start(*ZSTD)
    broker.create(topic, LARGE)
    values = broker.write(topic, [value + bytes(50_000) for value in noise(450, 50_000)])
    broker.wait_evicted(topic, 400)

    assert 16 * MIB < broker.remote_bytes(topic) < 24 * MIB
    assert values_of(broker.read(topic)) == values

    # Whatever a store stages parts in must go too, under any name.
    broker.delete(topic)
    eventually(lambda: all(re.search("(^|/)(owner$|metadata/|.firn-store/locks/)", key) for key in broker.node.remote_objects()),
               what="only the node's own objects to be left")


@pytest.mark.parametrize("bucket", ["file", "s3"], indirect=True)
def test_a_missing_key_is_named_and_blocks_only_its_own_segments_until_it_is_back(start, topic):
    values = start(encrypts=False).fill_both_tiers(topic)
    broker = start(*ZSTD)
    node, ring = broker.node, broker.node.home / "ring"
    values += broker.write(topic, noise(40))
    broker.wait_evicted(topic, 80)
    old, new = ring.read_text().split()[-1], rotate(node)
    await_log(node, f"the current key is {new}")
    whole = ring.read_text()
    ring.write_text("".join(line for line in whole.splitlines(keepends=True) if old not in line))
    await_log(node, "has lost or changed")
    values += broker.write(topic, noise(40))
    broker.wait_evicted(topic, 120)

    def served(offset):
        answer = broker.fetch(topic, {0: offset}, wait_ms=5000)[0]
        return answer.error_code == 0 and bool(answer.records)

    eventually(lambda: broker.fetch(topic, {0: 60})[0].error_code == KAFKA_STORAGE_ERROR, what="a retriable error")
    await_log(node, f'the key "{old}", which the key ring lacks')
    eventually(lambda: served(0), what="the segments from before encryption")
    assert values_of(broker.read(topic, 100)) == values[100:]
    ring.write_text(whole)
    eventually(lambda: served(60), what="the key to be back")
    assert values_of(broker.read(topic)) == values

    (broker_id,) = broker.admin.list_topics(timeout=60).brokers
    described = result(broker.admin.describe_configs([ConfigResource("broker", str(broker_id))]))
    shown = str([entry.value for entry in described.values()]) + (node.home / "output").read_text()
    keys = [word for word in whole.split() if len(word) == 64]
    assert len(keys) == 2 and not any(key in shown for key in keys)
