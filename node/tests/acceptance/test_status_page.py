"""A real browser shows the status page. Screenshots are left in the node's home."""

import signal
from contextlib import closing
from urllib.parse import quote

import pytest
import requests
from confluent_kafka import TopicPartition

from browser import Browser
from kafka_clients import MIB, Broker, noise
from nodes import eventually
from pulsar_clients import TopicRoutes

pytestmark = pytest.mark.firn_only("Kafka and Pulsar have no such page")

GROUP = '<img src=x onerror="window.broken=1">\\'
SUBSCRIPTION = "<svg onload='window.broken=1'>\"} 7"
ORDERS = "#partitions tr:nth-child(2)"  # After __consumer_offsets.


@pytest.fixture(scope="module")
def node(new_node):
    """`orders` has 45 records in all three ranges, a group at 12, a subscription at 0, and a segment missing."""
    node = new_node("kafka").start()
    broker = Broker(node)
    broker.create("orders", {"remote.storage.enable": "true", "segment.bytes": MIB, "local.retention.bytes": 2 * MIB})
    TopicRoutes(node, "orders").must("PUT", f"subscription/{quote(SUBSCRIPTION, safe='')}")
    broker.write("orders", noise(45))
    broker.wait_evicted("orders", 20)
    eventually(lambda: requests.get(f"{node.admin}/api/v1/topics/orders/partitions").json()["items"][0]["latest_tiered"] == 39)
    broker.read("orders")
    with closing(broker.consumer(GROUP)) as consumer:
        consumer.commit(offsets=[TopicPartition("orders", 0, 12)], asynchronous=False)
    broker.create("visits", partitions=60)
    (lost,) = (key for key in node.remote_objects() if f"/{10:020}-" in key and key.endswith(".log"))
    (node.remote / lost).unlink()
    requests.post(f"{node.admin}/api/v1/check", json={}).raise_for_status()
    return node


@pytest.fixture
def page(node):
    with closing(Browser(node.home)) as browser:
        browser.call("Page.navigate", url=node.admin)
        browser.wait_for("#state", "live")
        yield browser
        assert browser.errors == []


def test_tiers_readers_and_findings_are_shown_and_names_stay_text(page):
    page.wait_for("#check .finding", "missing remote segment of orders / 0, offsets 10 to 19")
    for name in GROUP, SUBSCRIPTION:
        for panel in ORDERS, "#backlogs", "#check":
            page.wait_for(f"{panel} .name", name)
    assert page.each("img, [onload], [onerror]") == [] and page.run("window.broken") is None

    assert page.each(f"{ORDERS} .track > :not(.mark)", "it.title") == ["remote: 0 to 19", "both: 20 to 39", "local: 40 to 44"]
    marks = page.each(f"{ORDERS} .track .mark", "[it.className, it.style.left]")
    assert marks == [["mark subscription", "0%"], ["mark group", "26.67%"]]
    page.wait_for("#shards", "%")
    page.wait_for("#latency tr:first-child", "s")
    for scheme in "light", "dark":
        page.screenshot(f"status-{scheme}", scheme)


def test_partitions_are_paged_and_filtered(page):
    page.wait_for("#range", "1–50 of 62")
    page.run("document.getElementById('next').click()")
    page.wait_for("#range", "51–62 of 62")
    page.run("document.getElementById('filter').focus()")
    page.call("Input.insertText", text="ord")
    page.wait_for("#range", "1–1 of 1")
    assert page.each("#partitions td:first-child") == ["orders / 0"]


def test_a_stopped_node_is_said_not_to_answer_and_reports_no_stall_afterwards(node, page):
    def stalls():
        return (node.home / "output").read_text().count("shard.stall.ms")

    before = stalls()
    node.process.send_signal(signal.SIGSTOP)
    try:
        page.wait_for("#alerts", "The node does not answer.")
        page.screenshot("status-silent")
    finally:
        node.process.send_signal(signal.SIGCONT)
    page.wait_for("#state", "live")
    assert page.each("#alerts p") == []
    assert stalls() == before
