"""firn-loadgen over TLS, signed in."""

import json
import os
import subprocess

import pytest

from test_security import MECHANISMS, PASSWORD, node  # noqa: F401

pytestmark = pytest.mark.firn_only("the real brokers keep users in their own ways")

RECORDS = 5000


def loadgen(node, bootstrap, *arguments, **variables):
    command = [node.binary.with_name("firn-loadgen"), *map(str, arguments), "--bootstrap", bootstrap, "--json", "--quiet"]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FIRN_")}
    done = subprocess.run(command, env=inherited | variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    for secret in (PASSWORD, node.token, "wrong horse"):
        assert secret not in done.stdout + done.stderr
    return done


def write_and_read(node, bootstrap, topic, *flags, **variables):
    for command in ("produce", "consume"):
        done = loadgen(node, bootstrap, command, "--topic", topic, "--records", RECORDS, "--ca-file", node.trusted, *flags, **variables)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["rows"][0]["records"] == RECORDS


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_it_writes_and_reads_with_each_mechanism(node, topic, mechanism):
    write_and_read(node, node.bootstrap, topic, "--user", "app", "--sasl-mechanism", mechanism, FIRN_PASSWORD=PASSWORD)


def test_it_writes_and_reads_with_a_certificate(node, topic):
    write_and_read(node, node.bootstrap, topic, "--certificate-file", node.home / "app.pem", "--key-file", node.home / "app.key")


def test_it_speaks_pulsars_protocol_with_a_token(node, topic):
    done = loadgen(node, node.pulsar, "produce", "--topic", topic, "--records", RECORDS, "--ca-file", node.trusted, FIRN_TOKEN=node.token)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["rows"][0]["records"] == RECORDS


def test_it_speaks_pulsars_protocol_with_a_password(node, topic):
    # The names of its subscriptions are not among those that `app` is granted.
    write_and_read(node, node.pulsar, topic, "--user", "admin", FIRN_PASSWORD=PASSWORD)


@pytest.mark.parametrize(("address", "complaint"), [("bootstrap", "SASL_AUTHENTICATION_FAILED"), ("pulsar", "Authentication")])
def test_it_says_that_a_password_is_wrong(node, topic, address, complaint):
    done = loadgen(node, getattr(node, address), "produce", "--topic", topic, "--ca-file", node.trusted, "--user", "app",
                   FIRN_PASSWORD="wrong horse")
    assert done.returncode == 2 and complaint in done.stderr, done.stderr


def test_it_refuses_a_certificate_of_an_unknown_authority(node, topic):
    done = loadgen(node, node.bootstrap, "produce", "--topic", topic, "--tls")
    assert done.returncode == 2 and "invalid peer certificate" in done.stderr, done.stderr
