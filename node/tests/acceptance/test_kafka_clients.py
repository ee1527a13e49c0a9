"""Each client library in a group with its default settings, Kafka Streams, and what is not supported."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from kafka_clients import EARLIEST, LATEST, batches_in, broker, noise, result, take, values_of  # noqa: F401
from nodes import PEER, eventually

HERE = Path(__file__).parent
ROUNDS = [[f"{name}-{number}" for number in range(30)] for name in ("first", "second")]


def run(*command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def java(jars, program, *arguments):
    classpath = run(PEER, "classpath", jars).strip()
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", "-XX:TieredStopAtLevel=1", quiet, "-cp", classpath, HERE / program, *arguments]


@pytest.fixture(scope="session")
def go_clients(tmp_path_factory):
    binary = tmp_path_factory.mktemp("go") / "go-clients"
    subprocess.run(["go", "build", "-C", HERE / "go-clients", "-buildvcs=false", "-o", binary, "."], check=True,
                   env=os.environ | {"CGO_ENABLED": "0"})
    return binary


def assert_resumes(broker, topic, produce_and_consume):
    """Two runs of a client, each of which reads as many records as it has written. The second starts at the commits."""
    broker.create(topic, partitions=3)
    for values in ROUNDS:
        assert sorted(produce_and_consume(values)) == sorted(values)
    committed = broker.consumer(topic).committed([TopicPartition(topic, partition) for partition in range(3)], 60)
    assert sum(max(each.offset, 0) for each in committed) == 60


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_java_produces_and_consumes_in_a_group(broker, topic, protocol):
    def client(values):
        broker.tool("ConsoleProducer", "--topic", topic, stdin="\n".join(values))
        return broker.tool("consumer.ConsoleConsumer", "--topic", topic, "--group", topic, "--from-beginning",
                           "--max-messages", len(values), "--command-property", f"group.protocol={protocol}").splitlines()

    assert_resumes(broker, topic, client)


def test_librdkafka_produces_and_consumes_in_a_group(broker, topic):
    def client(values):
        producer = Producer({"bootstrap.servers": broker.node.kafka})
        for value in values:
            producer.produce(topic, value, key=value)
        assert producer.flush(60) == 0
        consumer = Consumer({"bootstrap.servers": broker.node.kafka, "group.id": topic, "auto.offset.reset": "earliest"})
        consumer.subscribe([topic])
        messages = take(consumer, len(values))
        consumer.close()
        return [value.decode() for value in values_of(messages)]

    assert_resumes(broker, topic, client)


def test_kcat_produces_and_consumes_in_a_group(broker, topic):
    def client(values):
        run("kcat", "-b", broker.node.kafka, "-P", "-t", topic, stdin="\n".join(values) + "\n")
        return run("kcat", "-b", broker.node.kafka, "-G", topic, "-X", "auto.offset.reset=earliest", "-c",
                   str(len(values)), topic).splitlines()

    assert_resumes(broker, topic, client)


@pytest.mark.parametrize("name", ["franz-go", "sarama"])
def test_a_go_client_produces_and_consumes_in_a_group(broker, topic, go_clients, name):
    assert_resumes(broker, topic, lambda values: run(go_clients, name, broker.node.kafka, topic, *values).splitlines())


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_librdkafka_compresses_with_each_codec_and_reads_it_as_the_topics_own(broker, topic, codec):
    values = [b"%d" % number * 1000 for number in range(10)]
    for name, config, settings in ((topic, {}, {"compression.type": codec}), (f"{topic}-2", {"compression.type": codec}, {})):
        broker.create(name, config)
        broker.send(name, ({"value": value} for value in values), settings)
        codecs = {batch.compression_type for batch in batches_in(broker.fetch(name, {0: 0})[0])}
        assert codecs == {["gzip", "snappy", "lz4", "zstd"].index(codec) + 1}
        assert values_of(broker.read(name)) == values


def test_a_streams_word_count_resumes_with_the_right_counts_after_kills(broker, topic, tmp_path):
    output, expected = f"{topic}-counts", Counter()
    broker.create(topic, partitions=2)
    broker.create(output, {"cleanup.policy": "compact"})

    @contextmanager
    def application(state):
        process = subprocess.Popen(java("streams", "WordCount.java", broker.node.kafka, topic, output, tmp_path / state))
        try:
            yield process
            process.terminate()
            process.wait(60)
        finally:
            process.kill()

    def count(process):
        lines = [" ".join(f"word-{line * place % 23}" for place in range(1, 8)) for line in range(200)]
        expected.update(word.encode() for line in lines for word in line.split())
        broker.send(topic, ({"value": line, "partition": number % 2} for number, line in enumerate(lines)))

        def counts():
            assert process.poll() is None
            messages = broker.read(output) if broker.offset(output, LATEST) else []
            return {message.key(): int(message.value()) for message in messages}

        eventually(lambda: counts() == expected, 120, "the counts")

    with application("first") as process:
        count(process)
        broker.restart()
        count(process)
        (repartition,) = [name for name in broker.topics() if topic in name and name.endswith("-repartition")]
        eventually(lambda: broker.offset(repartition, EARLIEST) == broker.offset(repartition, LATEST), what="the purge")
    broker.restart()
    with application("second") as process:  # Its state comes from the changelog alone.
        count(process)


def test_the_delete_records_and_log_dirs_tools_work(broker, topic, tmp_path):
    broker.create(topic)
    broker.write(topic, noise(5))
    (tmp_path / "offsets").write_text(json.dumps({"version": 1, "partitions": [{"topic": topic, "partition": 0, "offset": 3}]}))
    assert "low_watermark: 3" in broker.tool("DeleteRecordsCommand", "--offset-json-file", tmp_path / "offsets")

    report = json.loads(broker.tool("LogDirsCommand", "--describe", "--topic-list", topic).splitlines()[-1])
    (partition,) = report["brokers"][0]["logDirs"][0]["partitions"]
    assert partition["partition"] == f"{topic}-0" and 500_000 < partition["size"] < 510_000


def test_the_configs_tool_shows_defaults_and_their_sources(broker, topic):
    broker.create(topic, {"min.insync.replicas": 1, "retention.ms": 5000})
    described = broker.tool("kafka.admin.ConfigCommand", "--describe", "--all", "--topic", topic)
    assert re.search(r"^ +retention.ms=5000 .*DYNAMIC_TOPIC_CONFIG:retention.ms=5000", described, re.MULTILINE)
    assert re.search(r"^ +cleanup.policy=delete .*DEFAULT_CONFIG:log.cleanup.policy=delete", described, re.MULTILINE)
    assert re.search(r"^ +num.partitions=1 ", broker.tool("kafka.admin.ConfigCommand", "--describe", "--all", "--broker", 1),
                     re.MULTILINE)


@pytest.mark.firn_only("Kafka has no such metric")
def test_a_groups_lag_is_a_metric(broker, topic):
    def lags():
        page = requests.get(f"{broker.node.admin}/metrics", timeout=60).text
        return re.findall(rf'^firn_group_lag\w*{{.*group="{topic}".*}} (\d+)$', page, re.MULTILINE)

    broker.create(topic)
    broker.write(topic, noise(10, 10))
    broker.consumer(topic).commit(offsets=[TopicPartition(topic, 0, 3)], asynchronous=False)
    eventually(lambda: set(lags()) == {"7"}, what="the lag")
    result(broker.admin.delete_consumer_groups([topic]))
    eventually(lambda: not lags(), what="the lag to go with its group")


@pytest.mark.firn_only("Kafka has transactions")
def test_a_transactional_producer_fails_at_once(broker):
    started = time.monotonic()
    with pytest.raises(KafkaException) as failure:
        broker.producer({"transactional.id": "payments"}).init_transactions(60)
    assert failure.value.args[0].fatal() and time.monotonic() - started < 30

    assert "TransactionalIdAuthorizationException" in run(*java("kafka", "Transaction.java", broker.node.kafka))
