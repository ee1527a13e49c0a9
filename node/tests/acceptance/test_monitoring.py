"""The alert rules and the dashboard in tuning/monitoring, against the metrics of a node that has had some traffic."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import requests

from kafka_clients import Broker, take
from nodes import eventually
from pulsar_clients import connect, join

pytestmark = [
    pytest.mark.firn_only("the metrics are firn's own"),
    pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on the PATH"),
]

MONITORING = Path(__file__).resolve().parents[3] / "tuning/monitoring"


def promtool(*arguments, stdin=""):
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr


def sampled(metrics):
    return set(re.findall(r"^\w+", metrics, re.MULTILINE))


@pytest.fixture(scope="module")
def metrics(kafka_node):
    def scrape():
        text = requests.get(f"{kafka_node.admin}/metrics", timeout=10).text
        return {"firn_group_lag_records", "firn_subscription_backlog_messages"} <= sampled(text) and text

    broker = Broker(kafka_node)
    broker.create("watched")
    broker.write("watched", [b"record"] * 10)
    member = broker.consumer("watchers")
    member.subscribe(["watched"])
    member.commit(take(member, 5)[-1], asynchronous=False)
    member.close()
    with connect(kafka_node.pulsar) as client:
        join(client, "watched")
        return eventually(scrape, what="the metrics of the group and the subscription")


def test_promtool_finds_no_fault_in_the_metrics(metrics):
    promtool("check", "metrics", stdin=metrics)


@pytest.mark.parametrize("file", ["alerts.yml", "dashboard.json"])
def test_every_metric_that_is_named_exists(metrics, file):
    named = set(re.findall(r"\bfirn_\w+", (MONITORING / file).read_text()))
    assert named
    assert named - sampled(metrics) == set()


def test_every_query_of_the_dashboard_parses(tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel.get("targets", [])]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")
