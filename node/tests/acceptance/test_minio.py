"""The remote tier on a real S3 server, which an independent client inspects."""

import pytest
import requests

from buckets import PREFIX, Minio
from kafka_clients import EARLIEST, LATEST, MIB, TIERED, Broker, noise, offsets_of, values_of
from nodes import eventually

pytestmark = pytest.mark.firn_only("Kafka ships no S3 plug-in")

# Several parts of a multipart upload. It holds just over 400 of the default records.
LARGE = TIERED | {"segment.bytes": 40 * MIB}


@pytest.fixture
def minio(tmp_path):
    with Minio(tmp_path) as minio:
        yield minio


@pytest.fixture
def broker(new_node, minio):
    node = new_node("kafka").use(minio)
    broker = Broker(node.start())
    yield broker
    for consumer in broker.consumers:
        consumer.close()
    node.kill()


def test_large_segments_are_offloaded_in_parts_evicted_and_read_back(broker, minio, topic):
    broker.create(topic, LARGE)
    values = broker.write(topic, noise(900))
    local = broker.wait_evicted(topic, 800)

    assert all(key.startswith(f"{PREFIX}/") for key in minio.objects())
    logs = {key: each for key, each in minio.objects(".log").items() if topic in key}
    assert len(logs) == 2
    assert sum(each["Size"] for each in logs.values()) >= local * len(values[0])
    for key, each in logs.items():
        assert int(each["ETag"].strip('"').partition("-")[2] or 1) > 1, "the ETag ends in the number of parts"
        assert {key.removesuffix(".log") + suffix for suffix in (".index", ".manifest")} <= minio.objects().keys()
        assert not minio.client.list_multipart_uploads(Bucket=minio.name, Prefix=key).get("Uploads")
    assert values[0] in minio.read(min(logs))

    messages = broker.read(topic)
    assert offsets_of(messages) == list(range(900))
    assert values_of(messages) == values
    assert values_of(broker.read(topic, 555)) == values[555:]


@pytest.mark.parametrize("clean", [False, True], ids=["kill", "stop"])
def test_restart_keeps_both_tiers_and_offload_goes_on(broker, minio, topic, clean):
    broker.create(topic, LARGE)
    values = broker.write(topic, noise(450))
    broker.wait_evicted(topic, 400)
    first = minio.objects(".log")
    values += broker.write(topic, noise(400))  # The restart finds the second segment sealed a moment ago.
    broker.restart(clean)

    assert [broker.offset(topic, which) for which in (EARLIEST, LATEST)] == [0, 850]
    values += broker.write(topic, noise(450))
    broker.wait_evicted(topic, 1200)
    assert values_of(broker.read(topic)) == values
    assert first.items() <= minio.objects(".log").items()
    eventually(lambda: sum(topic in key for key in minio.objects(".log")) == 3, what="no orphan to be left")


def test_records_written_during_an_outage_are_served_and_offloaded_after_it(broker, minio, topic):
    values = broker.fill_both_tiers(topic)
    minio.kill()
    values += broker.write(topic, noise(40))
    assert values_of(broker.read(topic, 40)) == values[40:]

    minio.start()
    broker.wait_evicted(topic, 80)
    assert values_of(broker.read(topic)) == values


def test_a_pulsar_offload_policy_may_name_this_bucket_and_no_other(broker, minio):
    route = f"{broker.node.admin}/admin/v2/namespaces/public/default/offloadPolicies"
    place = {"Bucket": minio.name, "ServiceEndpoint": minio.endpoint, "Region": "us-east-1"}
    policies = {f"s3ManagedLedgerOffload{field}": value for field, value in (place | {"CredentialSecret": "hush"}).items()}
    policies |= {"managedLedgerOffloadDriver": "aws-s3", "managedLedgerOffloadThresholdInBytes": 0}
    for field in place:
        refusal = requests.post(route, json=policies | {f"s3ManagedLedgerOffload{field}": "another"}, timeout=60)
        assert refusal.status_code == 412 and field in refusal.json()["reason"]
    assert requests.post(route, json=policies, timeout=60).status_code == 204
    shown = requests.get(route, timeout=60)
    assert shown.json()["s3ManagedLedgerOffloadBucket"] == minio.name and "hush" not in shown.text
