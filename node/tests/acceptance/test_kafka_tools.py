"""kcat and Kafka's own load tool, unmodified and with their default settings."""

import json
import re
import subprocess

from kafka_clients import LATEST, TIERED, batches_in, broker, noise, offsets_of, values_of  # noqa: F401


def kcat(broker, *arguments, stdin=""):
    done = subprocess.run(["kcat", "-b", broker.node.kafka, *arguments], input=stdin, capture_output=True, text=True,
                          timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_kcat_lists_the_broker_and_a_topics_partitions(broker, topic):
    broker.create(topic, partitions=3)
    listing = json.loads(kcat(broker, "-L", "-J"))

    (only,) = listing["brokers"]
    (found,) = [each for each in listing["topics"] if each["topic"] == topic]
    assert only["name"] == broker.node.kafka
    assert sorted((each["partition"], each["leader"]) for each in found["partitions"]) == [
        (partition, only["id"]) for partition in range(3)]


def test_kcat_creates_a_topic_by_producing_and_reads_it_back(broker, topic):
    kcat(broker, "-P", "-t", topic, "-K", ":", "-H", "trace=7", stdin="a:one\nb:two\nc:three\n")

    assert kcat(broker, "-C", "-t", topic, "-e", "-f", "%o %k %s %h\n").splitlines() == [
        "0 a one trace=7", "1 b two trace=7", "2 c three trace=7"]
    assert kcat(broker, "-C", "-t", topic, "-e", "-o", "-1") == "three\n"


def test_kcat_reads_through_both_tiers(broker, topic):
    broker.create(topic, TIERED)
    lines = [value.hex() for value in noise(400, 5000)]
    kcat(broker, "-P", "-t", topic, stdin="\n".join(lines) + "\n")
    broker.wait_evicted(topic, 200)

    assert kcat(broker, "-C", "-t", topic, "-e", "-X", "check.crcs=true").splitlines() == lines


def test_producer_performance_writes_each_record_once_as_an_idempotent_producer(broker, topic):
    broker.create(topic, partitions=2)
    report = broker.tool("ProducerPerformance", "--topic", topic, "--num-records", 50_000, "--record-size", 200,
                         "--throughput", -1)

    assert re.search(r"^50000 records sent, .* 99\.9th", report, re.MULTILINE), report
    ends = [broker.offset(topic, LATEST, partition) for partition in range(2)]
    assert sum(ends) == 50_000
    values = set()
    for partition, end in enumerate(ends):
        messages = broker.read(topic, 0, partition) if end else []
        assert offsets_of(messages) == list(range(end))
        values.update(values_of(messages))
    assert len(values) == 50_000 and {len(value) for value in values} == {200}

    fullest = ends.index(max(ends))
    first_batch = batches_in(broker.fetch(topic, {fullest: 0})[0])[0]
    assert first_batch.producer_id >= 0
