"""What everyday Kafka applications and their operators do."""

import json
import re
from contextlib import closing

import pytest
from kafka import KafkaConsumer, KafkaProducer

from kafka_clients import (EARLIEST, EARLIEST_PENDING_UPLOAD, LATEST_TIERED, MIB, TIERED, batch, broker, error_of,  # noqa: F401
                           holdings, noise, now_ms, offsets_of, take, values_of)
from nodes import eventually

GROUP_PROTOCOLS = {"eager": {"partition.assignment.strategy": "range", "heartbeat.interval.ms": 300},
                   "cooperative": {"partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 300},
                   "kip848": {"group.protocol": "consumer"}}
OUT_OF_ORDER_SEQUENCE_NUMBER = 45


# Groups


@pytest.mark.parametrize("protocol", GROUP_PROTOCOLS)
def test_group_shares_partitions_and_a_survivor_resumes_at_the_commits(broker, topic, protocol):
    broker.create(topic, partitions=4)
    first, second = (broker.consumer(topic, GROUP_PROTOCOLS[protocol]) for _ in range(2))
    revoked = []

    def write_everywhere(value):
        broker.send(topic, ({"partition": partition, "value": value} for partition in range(4)))

    first.subscribe([topic], on_revoke=lambda _, partitions: revoked.extend(partitions))
    eventually(lambda: holdings(first) == [[0, 1, 2, 3]], what="the first member to own everything")
    revoked.clear()
    second.subscribe([topic])
    eventually(lambda: [len(each) for each in holdings(first, second)] == [2, 2], what="an even split")
    assert len(revoked) == (4 if protocol == "eager" else 2)

    write_everywhere(b"before")
    assert sorted(message.partition() for message in take(first, 2) + take(second, 2)) == [0, 1, 2, 3]
    first.commit(asynchronous=False)
    second.commit(asynchronous=False)
    second.close()
    eventually(lambda: holdings(first) == [[0, 1, 2, 3]], 30, "the hand-over, well before the session would time out")
    write_everywhere(b"after")
    assert values_of(take(first, 4)) == [b"after"] * 4


def test_group_resumes_in_the_remote_tier_after_a_kill(broker, topic):
    values = broker.fill_both_tiers(topic)
    before = broker.consumer(topic)
    before.subscribe([topic])
    before.commit(take(before, 13)[-1], asynchronous=False)
    before.close()
    broker.restart()

    after = broker.consumer(topic, {"auto.offset.reset": "error"})
    after.subscribe([topic])
    assert values_of(take(after, 32)) == values[13:]


def test_kafka_python_application_works_with_its_defaults(broker, topic):
    broker.create(topic, partitions=3)
    with closing(KafkaProducer(bootstrap_servers=broker.node.kafka)) as producer:
        sent = [producer.send(topic, b"%d" % number, key=b"user-%d" % (number % 7)) for number in range(100)]
        places = {(each.get(60).partition, each.get(60).offset): b"%d" % number for number, each in enumerate(sent)}
    with closing(KafkaConsumer(topic, bootstrap_servers=broker.node.kafka, group_id=topic, auto_offset_reset="earliest",
                               consumer_timeout_ms=60_000)) as consumer:
        records = [next(consumer) for _ in range(100)]
        consumer.commit()
        assert sum(consumer.committed(partition) for partition in consumer.assignment()) == 100
    assert {(record.partition, record.offset): record.value for record in records} == places


# Idempotence


def test_resent_batch_is_stored_once_and_a_sequence_gap_is_refused(broker, topic):
    broker.create(topic)
    producer_id = broker.new_producer_id()
    batches = [batch([b"%d" % sequence], producer_id=producer_id, sequence=sequence) for sequence in range(7)]

    for _ in ("sent", "resent"):
        assert [broker.append(topic, each).base_offset for each in batches[:5]] == [0, 1, 2, 3, 4]
    assert broker.append(topic, batches[6]).error_code == OUT_OF_ORDER_SEQUENCE_NUMBER
    assert values_of(broker.read(topic)) == [b"0", b"1", b"2", b"3", b"4"]


def test_idempotent_producer_writes_through_a_kill_without_loss_or_duplicates(broker, topic):
    broker.create(topic, TIERED)
    values, errors = noise(20_000, 500), []
    producer = broker.producer({"enable.idempotence": True, "batch.num.messages": 10})
    for index, value in enumerate(values):
        producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
        if index == 15_000:
            assert producer.poll(60)  # Some are acknowledged, most are queued or in flight.
            broker.restart()

    assert producer.flush(120) == 0
    assert errors == [None] * len(values)
    assert values_of(broker.read(topic)) == values


# Tiering settings


@pytest.mark.parametrize("config", [
    {"cleanup.policy": "compact"},
    {"retention.ms": 60_000, "local.retention.ms": 60_001},
    {"retention.ms": 60_000, "local.retention.ms": -1},
    {"retention.bytes": MIB, "local.retention.bytes": MIB + 1},
    {"retention.bytes": MIB, "local.retention.bytes": -1},
    {"remote.log.copy.disable": "true", "retention.ms": 60_000, "local.retention.ms": 1000},
    {"local.retention.ms": -3},
], ids=lambda config: ",".join(f"{name}={value}" for name, value in config.items()))
def test_contradictory_tiering_settings_are_refused(broker, topic, config):
    tiering = {"remote.storage.enable": "true"}
    assert error_of(broker.create, topic, tiering | config) == "INVALID_CONFIG"
    broker.create(topic, tiering)  # The refusal left no topic behind.
    assert error_of(broker.alter, topic, config) == "INVALID_CONFIG"
    assert all(broker.config(topic)[name].value != str(value) for name, value in config.items())


def test_local_time_retention_moves_a_quiet_partition_out_entirely(broker, topic):
    broker.create(topic, {"remote.storage.enable": "true", "local.retention.ms": 1000})
    values = broker.write(topic, [b"a", b"b", b"c"])  # Far too little to fill a segment.
    broker.wait_evicted(topic, 3)
    assert [broker.offset(topic, which) for which in (EARLIEST, LATEST_TIERED)] == [0, 2]
    values += broker.write(topic, [b"d"])
    assert values_of(broker.read(topic)) == values


def test_paused_offload_keeps_remote_data_readable_and_catches_up_when_resumed(broker, topic):
    values = broker.fill_both_tiers(topic)
    broker.alter(topic, {"remote.log.copy.disable": "true", "local.retention.bytes": -2})
    values += broker.write(topic, noise(30))
    broker.fill_both_tiers(f"other-{topic[::-1]}")  # The uploader has had its chance by the time this is done.

    assert [broker.offset(topic, which) for which in (LATEST_TIERED, EARLIEST_PENDING_UPLOAD)] == [39, 40]
    assert values_of(broker.read(topic)) == values
    broker.alter(topic, {"remote.log.copy.disable": "false", "local.retention.bytes": 1})
    broker.wait_evicted(topic, 70)
    assert values_of(broker.read(topic)) == values


def test_turning_tiering_off_needs_consent_drops_remote_data_and_can_be_undone(broker, topic):
    values = broker.fill_both_tiers(topic)
    assert error_of(broker.alter, topic, {"remote.storage.enable": "false"}) == "INVALID_CONFIG"
    assert broker.offset(topic, EARLIEST) == 0

    broker.alter(topic, {"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"})
    eventually(lambda: broker.offset(topic, EARLIEST) == 40, what="the log to start at its local part")
    eventually(lambda: broker.remote_bytes(topic) < 100_000, what="the remote records to go")
    values += broker.write(topic, noise(30))
    assert values_of(broker.read(topic, 40)) == values[40:]

    broker.alter(topic, {"remote.storage.enable": "true"})
    broker.wait_evicted(topic, 70)
    assert broker.offset(topic, EARLIEST) == 40
    assert values_of(broker.read(topic, 40)) == values[40:]


# Deletion


def test_size_retention_counts_both_tiers_and_expires_the_oldest_segments(broker, topic):
    values = broker.fill_both_tiers(topic)
    broker.alter(topic, {"retention.bytes": 2 * MIB})  # 25 records exceed this and 15 do not.

    eventually(lambda: broker.offset(topic, EARLIEST) >= 20, what="two segments to expire")
    eventually(lambda: broker.remote_bytes(topic) < 2.5 * MIB, what="their objects to go")
    assert broker.offset(topic, EARLIEST) == 20
    assert values_of(broker.read(topic, 20)) == values[20:]


def test_time_retention_expires_old_remote_records_and_keeps_recent_ones(broker, topic):
    broker.create(topic, TIERED)
    values, hour = noise(45), 3_600_000
    broker.send(topic, ({"value": value, "timestamp": now_ms() - (2 * hour if offset < 20 else 0)}
                        for offset, value in enumerate(values)))
    broker.wait_evicted(topic, 40)
    broker.alter(topic, {"retention.ms": hour})

    eventually(lambda: broker.offset(topic, EARLIEST) >= 20, what="the old segments to expire")
    eventually(lambda: broker.remote_bytes(topic) < 2.5 * MIB, what="their objects to go")
    late = broker.reader(topic, 0, settings={"auto.offset.reset": "earliest"})
    assert values_of(take(late, 25)) == values[20:]


def test_delete_records_moves_the_start_within_either_tier(broker, topic):
    values = broker.fill_both_tiers(topic)
    for start, remote_limit in ((23, 2.5 * MIB), (42, 100_000)):
        assert broker.delete_records(topic, start) == broker.offset(topic, EARLIEST) == start
        assert values_of(broker.read(topic, start)) == values[start:]
        assert error_of(take, broker.reader(topic, start - 1), 1) == "_AUTO_OFFSET_RESET"
        eventually(lambda: broker.remote_bytes(topic) < remote_limit, what="the deleted segments' objects to go")
    assert error_of(broker.delete_records, topic, 46) == "OFFSET_OUT_OF_RANGE"


def test_deleting_a_topic_empties_its_remote_storage(broker, topic):
    broker.fill_both_tiers(topic)
    assert broker.remote_bytes(topic) >= 4_000_000
    broker.delete(topic)
    eventually(lambda: broker.remote_bytes(topic) == 0, what="the topic's objects to go")


def test_compaction_keeps_the_last_value_of_each_key_at_its_offset(broker, topic):
    broker.create(topic, {"cleanup.policy": "compact", "segment.bytes": MIB, "min.cleanable.dirty.ratio": 0.01})
    updates = [(b"key-%d" % (number % 10), b"%d" % number) for number in range(100)] + [(b"key-3", None)]
    filler = [(b"filler-%d" % number, value) for number, value in enumerate(noise(15))]  # Seals the updates' segment.
    broker.send(topic, ({"key": key, "value": value} for key, value in updates + filler))
    survivors = [(offset, *record) for offset, record in enumerate(updates + filler) if offset >= 90 and offset != 93]

    eventually(lambda: len(broker.read(topic)) <= len(survivors), 120, "compaction")
    assert [(message.offset(), message.key(), message.value()) for message in broker.read(topic)] == survivors
    assert offsets_of(broker.read(topic, 93))[0] == 94


# Kafka's own tools


def test_topics_tool_creates_grows_describes_and_deletes(broker, topic):
    def topics(*arguments):
        return broker.tool("TopicCommand", "--topic", topic, *arguments)

    topics("--create", "--partitions", 2, "--config", "remote.storage.enable=true")
    topics("--alter", "--partitions", 3)
    description = topics("--describe")
    assert "remote.storage.enable=true" in description
    assert re.findall(r"Partition: (\d)\s+Leader: (\d+)\s+Replicas: \2\s+Isr: \2", description) == [
        (str(index), str(partition.leader)) for index, partition in sorted(broker.topics()[topic].partitions.items())]
    assert "PartitionCount: 3" in description
    topics("--delete")
    eventually(lambda: topic not in broker.topics(), what="the topic to go")


def test_configs_tool_tiers_an_existing_topic_and_get_offsets_shows_it(broker, topic):
    def configs(*arguments):
        return broker.tool("kafka.admin.ConfigCommand", "--entity-type", "topics", "--entity-name", topic, *arguments)

    broker.create(topic, {"segment.bytes": MIB, "retention.ms": 86_400_000})
    broker.write(topic, noise(45))
    configs("--alter", "--add-config", "remote.storage.enable=true,local.retention.bytes=1", "--delete-config", "retention.ms")
    broker.wait_evicted(topic, 40)

    assert dict(re.findall(r"^ +(\S+)=(\S+) sensitive", configs("--describe"), re.MULTILINE)) == {
        "segment.bytes": str(MIB), "remote.storage.enable": "true", "local.retention.bytes": "1"}
    for time, offset in {"earliest": 0, "earliest-local": 40, "latest-tiered": 39}.items():
        assert broker.tool("GetOffsetShell", "--topic", topic, "--time", time).split() == [f"{topic}:0:{offset}"]


def test_console_tools_read_remote_records_and_the_groups_tool_shows_lag_and_rewinds(broker, topic):
    def consume(count):
        return broker.tool("consumer.ConsoleConsumer", "--topic", topic, "--group", topic, "--from-beginning",
                           "--max-messages", count, "--timeout-ms", 60_000).splitlines()

    def groups(*arguments):
        return broker.tool("consumer.group.ConsumerGroupCommand", "--group", topic, *arguments)

    broker.create(topic, TIERED)
    lines = [json.dumps({"line": number, "text": value.hex()}) for number, value in enumerate(noise(300, 5000))]
    broker.tool("ConsoleProducer", "--topic", topic, stdin="\n".join(lines))
    broker.wait_evicted(topic, 150)

    assert consume(120) == lines[:120]
    assert re.search(rf"{topic} +{topic} +0 +120 +300 +180 ", groups("--describe"))
    groups("--reset-offsets", "--topic", topic, "--to-offset", 7, "--execute")
    assert consume(293) == lines[7:]
