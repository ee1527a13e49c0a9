"""Real clients over TLS, signed in, with certificates that OpenSSL makes as the manual says."""

import json
import subprocess
from pathlib import Path

import kafka
import pulsar
import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from kafka_clients import noise
from nodes import PEER

pytestmark = pytest.mark.firn_only("the real brokers keep users in their own ways")

PASSWORD = "correct horse, = staple"
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


def run(*command, stdin="", cwd=None):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True, timeout=240, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def node(new_node):
    """Its user `app` has a password, a token and a certificate, and every grant for `topic-*` and the groups `app*`."""
    node = new_node("kafka")
    home = node.home
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-days", "2"]
    run(*make, "-subj", "/CN=firn CA", "-keyout", "ca.key", "-out", "ca.pem", cwd=home)
    for name in ("localhost", "app"):
        run(*make, "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", "-CA", "ca.pem", "-CAkey", "ca.key",
            "-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=DNS:{name}", cwd=home)
    (home / "password").write_text(PASSWORD + "\n")
    node.env |= {"FIRN_AUTH_ENABLE": "true", "FIRN_AUTH_ADMIN_PASSWORD_FILE": str(home / "password"),
                 "FIRN_TLS_CERTIFICATE_FILE": str(home / "localhost.pem"), "FIRN_TLS_KEY_FILE": str(home / "localhost.key"),
                 "FIRN_TLS_CLIENT_CA_FILE": str(home / "ca.pem")}
    node.trusted, node.bootstrap = str(home / "ca.pem"), f"localhost:{node.port}"
    node.admin, node.pulsar = f"https://localhost:{node.port + 1}", f"pulsar+ssl://localhost:{node.port + 2}"
    node.start()
    added = run(node.binary, "user", "create", "app", "--grant", "admin:topic:topic-*", "--grant", "read:group:app*", "--new-token",
                "--new-password-file", "-", "--json", "--admin", node.admin, "--ca-file", node.trusted, "--user", "admin",
                "--password-file", home / "password", stdin=PASSWORD)
    node.token = json.loads(added)["token"]
    return node


def librdkafka(node, mechanism, password=PASSWORD):
    config = {"bootstrap.servers": node.bootstrap, "ssl.ca.location": node.trusted}
    if mechanism == "certificate":
        return config | {"security.protocol": "SSL", "ssl.certificate.location": str(node.home / "app.pem"),
                         "ssl.key.location": str(node.home / "app.key")}
    return config | {"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism, "sasl.username": "app", "sasl.password": password}


@pytest.mark.parametrize("mechanism", [*MECHANISMS, "certificate"])
def test_librdkafka_writes_and_reads_what_its_user_may(node, topic, mechanism):
    producer, values, errors = Producer(librdkafka(node, mechanism) | {"enable.idempotence": True}), noise(200, 50_000), []
    for value in values:
        producer.produce(topic, value)
    producer.produce("forbidden", b"x", on_delivery=lambda error, _: errors.append(error.code()))
    assert producer.flush(60) == 0 and errors == [KafkaError.TOPIC_AUTHORIZATION_FAILED]

    protocol = "consumer" if mechanism == "PLAIN" else "classic"
    consumer = Consumer(librdkafka(node, mechanism) | {"group.id": f"app-{topic}", "auto.offset.reset": "earliest",
                                                       "group.protocol": protocol})
    consumer.subscribe([topic])
    assert [message.value() for message in consumer.consume(len(values), 60)] == values
    assert consumer.commit(asynchronous=False)[0].offset == len(values)
    consumer.close()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_librdkafka_hears_that_a_password_is_wrong(node, mechanism):
    errors = []
    producer = Producer(librdkafka(node, mechanism, "wrong horse") | {"error_cb": errors.append})
    with pytest.raises(KafkaException):
        producer.list_topics(timeout=2)
    while not any(error.code() == KafkaError._AUTHENTICATION for error in errors):
        producer.poll(0.1)
    assert any("the password is wrong" in error.str() for error in errors)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_kafkas_java_tools_write_and_read(node, topic, mechanism, tmp_path):
    module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
    config = tmp_path / "client.properties"
    config.write_text(f"""security.protocol=SASL_SSL
        ssl.truststore.type=PEM
        ssl.truststore.location={node.trusted}
        ssl.protocol={"TLSv1.2" if mechanism == "PLAIN" else "TLSv1.3"}
        sasl.mechanism={mechanism}
        sasl.jaas.config=org.apache.kafka.common.security.{module} required username="app" password="{PASSWORD}";
    """)
    common = ["--bootstrap-server", node.bootstrap, "--command-config", config, "--topic", topic]
    run(PEER, "tool", "ConsoleProducer", *common, stdin="one\ntwo\n")
    read = run(PEER, "tool", "consumer.ConsoleConsumer", *common, "--group", f"app-{topic}", "--from-beginning", "--max-messages", 2)
    assert read.splitlines()[-2:] == ["one", "two"]


def test_kcat_and_kafka_python_sign_in(node, topic):
    options = [word for key, value in librdkafka(node, "SCRAM-SHA-256").items() for word in ("-X", f"{key}={value}")]
    run("kcat", *options, "-P", "-t", topic, stdin="one\n")
    consumer = kafka.KafkaConsumer(topic, bootstrap_servers=node.bootstrap, security_protocol="SASL_SSL", ssl_cafile=node.trusted,
                                   sasl_mechanism="SCRAM-SHA-512", sasl_plain_username="app", sasl_plain_password=PASSWORD,
                                   auto_offset_reset="earliest", consumer_timeout_ms=60_000)
    assert next(consumer).value == b"one"
    consumer.close()


@pytest.mark.parametrize("method", ["token", "certificate", "password"])
def test_pulsars_python_client_writes_and_reads_what_its_user_may(node, topic, method):
    authentication = {
        "token": lambda: pulsar.AuthenticationToken(node.token),
        "certificate": lambda: pulsar.AuthenticationTLS(str(node.home / "app.pem"), str(node.home / "app.key")),
        "password": lambda: pulsar.AuthenticationBasic("app", PASSWORD),
    }[method]()
    client = pulsar.Client(node.pulsar, authentication, tls_trust_certs_file_path=node.trusted, tls_validate_hostname=True)
    try:
        producer, consumer, values = client.create_producer(topic), client.subscribe(topic, "app"), noise(50, 200_000)
        for value in values:
            producer.send(value)
        assert [consumer.receive(60_000).data() for _ in values] == values
        with pytest.raises(pulsar.AuthorizationError):
            client.create_producer("forbidden")
    finally:
        client.close()


def test_pulsars_java_clients_sign_in_with_a_token(node, topic):
    program, classpath = Path(__file__).with_name("SignedIn.java"), run(PEER, "classpath", "pulsar").strip()
    said = run("java", "-XX:TieredStopAtLevel=1", "-cp", classpath, program, node.pulsar, node.admin, node.trusted, node.token, topic)
    assert [line for line in said.splitlines() if line.startswith("got ") or line.endswith(" refused")] == [
        "route refused", f"got {node.pulsar}", "subscription refused", f"got {node.admin}", "subscription refused"]
