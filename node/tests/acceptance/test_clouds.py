"""What differs with the cloud, on an emulator of each: HTTPS, and the names in Pulsar's offload policies."""

import os
import subprocess

import pytest
import requests

from buckets import BUCKETS
from kafka_clients import Broker, values_of

pytestmark = pytest.mark.firn_only("Kafka ships no plug-in for any cloud")


def issue_certificates(folder):
    folder.mkdir()
    request = "openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for flags in (f"-subj /CN={folder.name} -keyout ca.key -out ca.crt",
                  "-subj /CN=bucket -keyout private.key -out public.crt -CA ca.crt -CAkey ca.key "
                  "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"):
        subprocess.run(f"{request} {flags}".split(), cwd=folder, capture_output=True, check=True, timeout=60)
    return folder


@pytest.mark.parametrize("scheme", BUCKETS)
def test_a_bucket_is_used_only_if_its_certificate_is_trusted(new_node, tmp_path, topic, scheme):
    own, other = (issue_certificates(tmp_path / name) for name in ("own", "other"))
    with BUCKETS[scheme](tmp_path, own) as bucket:
        node = new_node("kafka").use(bucket)
        node.env["SSL_CERT_FILE"] = str(other / "ca.crt")
        refusal = subprocess.run(node.command(), env=os.environ | node.env, capture_output=True, text=True, timeout=120)
        assert refusal.returncode == 2 and "invalid peer certificate: UnknownIssuer" in refusal.stderr, refusal.stderr
        assert not bucket.sizes()

        node.env["SSL_CERT_FILE"] = str(own / "ca.crt")
        broker = Broker(node.start())
        values = broker.fill_both_tiers(topic)
        assert broker.remote_bytes(topic) >= 4_000_000
        assert values_of(broker.read(topic)) == values
        for consumer in broker.consumers:
            consumer.close()
        node.kill()


@pytest.mark.parametrize("scheme, driver", [("gs", "google-cloud-storage"), ("az", "azureblob")])
def test_a_pulsar_offload_policy_may_name_this_cloud_and_no_other(new_node, tmp_path, scheme, driver):
    with BUCKETS[scheme](tmp_path) as bucket:
        node = new_node("pulsar").use(bucket).start()
        route = f"{node.admin}/admin/v2/namespaces/public/default/offloadPolicies"
        policies = {"managedLedgerOffloadDriver": driver, "managedLedgerOffloadBucket": bucket.name,
                    "managedLedgerOffloadThresholdInBytes": 0}
        for field, value in (("managedLedgerOffloadDriver", "aws-s3"), ("managedLedgerOffloadBucket", "another")):
            refusal = requests.post(route, json=policies | {field: value}, timeout=60)
            assert refusal.status_code == 412 and field in refusal.json()["reason"]
        assert requests.post(route, json=policies, timeout=60).status_code == 204
        assert policies.items() <= requests.get(route, timeout=60).json().items()
        node.kill()
