"""Real clients meet records of which no copy is left."""

import json
import subprocess

import pytest

from kafka_clients import Broker, offsets_of, take, values_of
from nodes import eventually
from pulsar_clients import TopicRoutes, bodies, connect, join, poll
from pulsar_clients import take as receive

pytestmark = pytest.mark.firn_only("Kafka and Pulsar have no such command")


def check(node, *flags):
    done = subprocess.run([node.binary, "check", "--admin", node.admin, "--json", *flags], capture_output=True, timeout=120)
    return done.returncode, json.loads(done.stdout)


def test_a_consumer_and_a_subscription_stop_at_a_lost_segment_until_the_loss_is_accepted(new_node):
    node = new_node("kafka").start()
    broker = Broker(node)
    values = broker.fill_both_tiers("orders")
    (lost,) = (key for key in node.remote_objects() if f"/{10:020}-" in key and key.endswith(".log"))
    (node.remote / lost).unlink()

    reader = broker.reader("orders")
    assert offsets_of(take(reader, 10)) == list(range(10))
    with connect(node.pulsar) as client:
        worker = join(client, "orders")
        assert bodies(receive(worker, 10, acknowledge=True)) == values[:10]
        assert poll(worker) is None
        assert all(message.error() for message in reader.consume(1, 1))

        status, report = check(node)
        (finding,) = report["findings"]
        assert (status, finding["place"], finding["subscriptions"]) == (1, lost, ["pool"])
        assert check(node, "--repair", "--yes")[0] == 1
        assert check(node, "--repair", "--yes", "--accept-loss")[0] == 0

        assert bodies(receive(worker, 25, acknowledge=True)) == values[20:]
        eventually(lambda: TopicRoutes(node, "orders").subscription()["msgBacklog"] == 0, what="an empty backlog")
    # The errors of its earlier fetches are still queued.
    eventually(lambda: (first := reader.poll(1)) is not None and not first.error() and first.offset() == 20, what="offset 20")
    assert values_of(take(reader, 24)) == values[21:]
    reader.close()
    node.kill()
