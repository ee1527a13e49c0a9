"""Makes a golden archive, NAME.tar.gz, and NAME.json, which says what a node must find in it.

    node/tests/acceptance/run --script node/tests/golden/generate.py target/debug/firn NAME

The archive holds `data`, as `kill -9` left it; its `bucket`; `plain-bucket`, a copy from before there was a key ring;
that `keyring`; and `restored` with its `restored-bucket`, as a restore of that copy left them. The nodes run in
namespaces of their own, so that no host name or path of the machine is stored. It needs two cores, and `openssl`.

It lacks what takes another store or a long time: an unfenced identity, an intent with multipart uploads, and a page of
pages, which needs 1,300 segments. None of these has a section of its own.
"""

import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import confluent_kafka as kafka
import pulsar
import requests
from confluent_kafka.admin import AdminClient
from nodes import Node, eventually
from pulsar_clients import DEADLINE_S, batches_of, connect, jobs, join, position, publish, take

HERE, HOME = Path(__file__).resolve().parent, Path("/srv")
KEYRING = f"firn-keyring 1\n# For tests only: this key is public.\nkey test-only {'0123456789abcdef' * 4}\ncurrent test-only\n"
USER, PASSWORD = "golden", "for tests only"
CENTURY = "36500d"
# What only a node can be told. Whoever opens the data gives these too.
NODE_KEEPS = ["offsets.retention.minutes=2147483647", f"producer.id.expiration.ms={CENTURY}", "group.consumer.session.timeout.ms=1h"]
SMALL = ["journal.file.bytes=256KiB", "disk.reserve.bytes=1MiB", "pulsar.max.message.bytes=4KiB", "log.retention.check.interval.ms=50",
         "journal.checkpoint.bytes=4MiB", "group.initial.rebalance.delay.ms=0"]
KEEPS = {"retention.ms": "-1", "segment.ms": CENTURY, "offload.max.lag.ms": "-1", "delete.retention.ms": CENTURY}
TIERED = {"remote.storage.enable": "true", "local.retention.bytes": "1"}
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
JOBS, JOBS_IN_KAFKA = "persistent://shop/eu/jobs", "_pulsar.shop.eu.jobs"
JOBS_ROUTE = "/admin/v2/persistent/shop/eu/jobs"
OPAQUE = "persistent://public/default/opaque"
SCHEMAS = "/admin/v2/schemas/shop/eu"


def text(data):
    """A character for each byte, with trailing dots counted instead of written."""
    if data is None:
        return None
    kept = data.rstrip(b".")
    return kept.decode("latin-1") + (f"<{len(data) - len(kept)} dots>" if kept != data else "")


def only(answer, *fields):
    return {field: answer[field] for field in fields}


class Golden(Node):
    def __init__(self, binary):
        super().__init__("firn", HOME, binary)
        self.remote_url = f"file://{HOME}/bucket"
        self.sent = {}  # The keys and values that Kafka's producers gave each partition.
        self.members = []
        self.entry_routes = []  # Of what Pulsar's producers sent.

    def serve(self, *settings):
        first, second, *_ = sorted(os.sched_getaffinity(0))
        self.extra = ["--memory=256MiB", f"--cores={first},{second}", *(f"--set={it}" for it in [*NODE_KEEPS, *SMALL, *settings])]
        self.start()

    def firn(self, *arguments, tolerated=None):
        run = subprocess.run([self.binary, *arguments], capture_output=True, text=True)
        assert run.returncode == 0 or (tolerated and tolerated in run.stderr), run.stderr
        return run.stdout

    def kinds(self, pattern):
        """Those of the lines that `firn inspect` prints for the one file that matches."""
        (path,) = HOME.glob(pattern)
        return [line["kind"] for line in json.loads(self.firn("inspect", path, "--json"))["lines"]]

    def call(self, method, route, body=None):
        reply = requests.request(method, self.admin + route, json=body, timeout=DEADLINE_S)
        assert reply.ok, f"{method} {route}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def create(self, name, settings={}, partitions=1):
        self.call("POST", "/api/v1/topics", {"name": name, "partitions": partitions, "settings": KEEPS | settings})

    def alter(self, name, settings):
        self.call("PATCH", f"/api/v1/topics/{name}", {"settings": settings})

    def partitions(self, name):
        return self.call("GET", f"/api/v1/topics/{name}/partitions")["items"]

    def offload(self, name):
        self.call("POST", f"/api/v1/topics/{name}/offload")
        eventually(lambda: all(it["latest_tiered"] == it["latest"] - 1 for it in self.partitions(name)), what=f"the offload of {name}")

    def drain(self):
        self.firn("drain", "--admin", self.admin, tolerated="not tiered")

    def produce(self, topic, pairs, partition=0, codec="none", idempotent=True):
        """One batch, from a new producer."""
        producer = kafka.Producer({"bootstrap.servers": self.kafka, "compression.type": codec, "enable.idempotence": idempotent,
                                   "linger.ms": 50, "retry.backoff.ms": 10})
        producer.list_topics(topic, DEADLINE_S)
        errors, headers = [], [("codec", codec), ("twice", b"\xff\x00"), ("twice", b""), ("null", None)]
        for key, value in pairs:
            producer.produce(topic, value, key, partition, headers=headers, on_delivery=lambda error, _: errors.append(error))
        assert producer.flush(DEADLINE_S) == 0 and not any(errors), errors
        self.sent.setdefault((topic, partition), []).extend(pairs)

    def delete_before(self, topic, offset):
        admin = AdminClient({"bootstrap.servers": self.kafka})
        for trimmed in admin.delete_records([kafka.TopicPartition(topic, 0, offset)]).values():
            trimmed.result()

    def note_entries(self, topic, positions):
        route = "/admin/v2/" + topic.replace("://", "/")
        self.entry_routes += [f"{route}/ledger/{ledger}/entry/{entry}" for ledger, entry, _ in positions]

    def entry(self, route):
        reply = requests.get(self.admin + route, timeout=DEADLINE_S)
        assert reply.ok, f"{route}: {reply.status_code} {reply.text}"
        headers = {name.lower(): value for name, value in reply.headers.items() if name.lower().startswith("x-pulsar-")}
        return {"headers": headers, "body": text(reply.content)}

    def consumer(self, group, **options):
        return kafka.Consumer({"bootstrap.servers": self.kafka, "group.id": group, "enable.auto.commit": False, "client.id": "golden",
                               "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20, **options})

    def records(self, topic, partition):
        consumer, found = self.consumer("reader", **{"enable.partition.eof": True}), []
        consumer.assign([kafka.TopicPartition(topic, partition, kafka.OFFSET_BEGINNING)])
        while not (message := consumer.poll(DEADLINE_S)).error():
            found.append(message)
        assert message.error().code() == kafka.KafkaError._PARTITION_EOF, message.error()
        consumer.close()
        if sent := self.sent.get((topic, partition)):
            assert all((it.key(), it.value()) == sent[it.offset()] for it in found), topic
        return [[it.offset(), it.timestamp()[1], text(it.key()), text(it.value()),
                 [[name, text(value)] for name, value in it.headers() or []]] for it in found]


def write_tiered(node, era):
    """Kafka's batches in every codec, a segment of several chunks, and Pulsar's kinds of message."""
    for codec in CODECS:
        pairs = [(b"key", f"{era} {codec}".encode().ljust(400, b".")), (None, b"\x00\xff"), (b"", b""), (b"key", None)]
        node.produce("codecs", pairs, codec=codec, idempotent=codec != "gzip")
    for _ in range(3):
        node.produce("codecs", [(None, era.encode().ljust(140_000, b"."))], partition=1)
    with connect(node.pulsar) as client:
        def fields(index):
            return {"partition_key": f"key-{index}", "ordering_key": "order", "properties": {"era": era}, "event_timestamp": 1000 + index}

        def send(topic, *arguments, **options):
            node.note_entries(topic, publish(client, topic, *arguments, **options))
        send(JOBS, jobs(2), fields)
        send(JOBS, jobs(1), lambda _: {"deliver_at": 1000})
        send(JOBS, jobs(4, size=200), fields, compression_type=pulsar.CompressionType.LZ4, **batches_of(4))
        chunked = client.create_producer(JOBS, chunking_enabled=True)
        node.note_entries(JOBS, [position(chunked.send(era.encode().ljust(10_000, b".")))])
        chunked.close()
        send(JOBS, jobs(2), producer_name="deduplicated")
        send(JOBS, jobs(1), access_mode=pulsar.ProducerAccessMode.Exclusive)
        keys = pulsar.CryptoKeyReader(str(HOME / "rsa.public"), str(HOME / "rsa.private"))
        send(OPAQUE, jobs(3), encryption_key="golden", crypto_key_reader=keys, **batches_of(3))
        send(OPAQUE, jobs(1), fields, encryption_key="golden", crypto_key_reader=keys)
        assert node.entry(node.entry_routes[-1])["headers"]["x-pulsar-is-encrypted"] == "true"


def write_catalog(node):
    node.call("PUT", "/admin/v2/tenants/shop", {"adminRoles": ["owner"], "allowedClusters": ["standalone"]})
    node.call("PUT", "/admin/v2/namespaces/shop/eu")
    node.call("POST", "/admin/v2/namespaces/shop/eu/deduplication", True)
    node.create("codecs", TIERED, partitions=2)
    node.create(JOBS_IN_KAFKA, {"remote.storage.enable": "true"})
    node.create("opaque", {"remote.storage.enable": "true"})
    node.create("paged", {"local.retention.bytes": "1"})

    def upload(topic, *names):
        fields = [{"name": name, "type": "int", "default": 0} for name in names]
        schema = json.dumps({"type": "record", "name": "Order", "fields": fields})
        node.call("POST", f"{SCHEMAS}/{topic}/schema", {"type": "AVRO", "schema": schema, "properties": {"owner": "shop"}})
    node.create("_pulsar.shop.eu.typed")
    upload("typed", "dropped")
    node.call("DELETE", f"{SCHEMAS}/typed/schema")
    upload("typed", "id")
    upload("typed", "id", "count")
    node.call("PUT", "/admin/v2/persistent/shop/eu/single/partitions", 1)
    node.alter("_pulsar.shop.eu.single", KEEPS)
    grants = ["admin:node", "read:topic:codecs*", "read:group:classic"]
    return node.call("PUT", f"/api/v1/users/{USER}", {"password": PASSWORD, "add_token": True, "grant": grants})["token"]


def write_compacted(node, topic):
    node.create(topic, {"cleanup.policy": "compact"})
    node.produce(topic, [(key, key.ljust(400, b".")) for key in [b"kept", b"changed", b"deleted"]], codec="zstd")
    node.produce(topic, [(b"changed", b"second")])
    node.produce(topic, [(b"changed", b"third"), (b"deleted", None)])
    node.alter(topic, {"max.compaction.lag.ms": "1"})
    eventually(lambda: [it[0] for it in node.records(topic, 0)] == [0, 4, 5], what="compaction")
    node.produce(topic, [(b"changed", b"fourth")])
    eventually(lambda: [it[0] for it in node.records(topic, 0)] == [0, 5, 6], what="a second compaction")
    segments = f"/api/v1/topics/{topic}/partitions/0/segments"
    eventually(lambda: sum(it["sealed"] for it in node.call("GET", segments)["items"]) == 1, what="the merge of two segments")
    node.alter(topic, {"max.compaction.lag.ms": None})
    node.produce(topic, [(b"changed", b"not compacted")])


def write_expired(node):
    """A head that lists garbage, and a log that starts after 0."""
    node.create("expired", TIERED)
    for value in [b"expired", b"kept"]:
        node.produce("expired", [(None, value)])
        node.offload("expired")
    node.delete_before("expired", 1)
    eventually(lambda: "garbage" in node.kinds("bucket/expired-*/0/head"), what="the expiry in the bucket")


def write_cursor(node):
    """Holes, one of them inside a batch, and a redelivery count."""
    with connect(node.pulsar) as client:
        consumer = join(client, JOBS, batch_index_ack_enabled=True)
        messages = take(consumer, 7)
        for index in [0, 2, 3, 5]:
            consumer.acknowledge(messages[index])
        consumer.negative_acknowledge(messages[1])
        eventually(lambda: take(consumer, 1)[0].redelivery_count(), what="a redelivery")
        consumer.close()
    node.call("PUT", f"{JOBS_ROUTE}/subscription/pool/properties", {"team": "billing"})


def write_groups(node):
    """Their members stay until the node has been killed."""
    classic = {"session.timeout.ms": 1_800_000, "max.poll.interval.ms": 1_800_000, "group.instance.id": "static"}
    for group, options in [("classic", classic), ("kip-848", {"group.protocol": "consumer"})]:
        member = node.consumer(group, **options)
        member.subscribe(["codecs"])
        assert not member.poll(DEADLINE_S).error()
        member.commit(offsets=[kafka.TopicPartition("codecs", 0, 7, group), kafka.TopicPartition("codecs", 1, 2)], asynchronous=False)
        node.members.append(member)
    # This client sends an offset's metadata with the NUL that ends it.
    return {group: {"members": ["golden"], "offsets": [["codecs", 0, 7, group + "\0"], ["codecs", 1, 2, ""]]}
            for group in ["classic", "kip-848"]}


def describe(node, groups, is_restored):
    """What a node must answer. One that is restored has only the records that have been offloaded."""
    routes = ["/api/v1/topics", "/api/v1/users", "/admin/v2/tenants/shop", "/admin/v2/namespaces/shop",
              "/admin/v2/namespaces/shop/eu/deduplication", "/admin/v2/persistent/shop/eu/partitioned", f"{SCHEMAS}/typed/schemas",
              f"{JOBS_ROUTE}/subscription/pool/properties"]
    answers = {route: node.call("GET", route) for route in routes}
    cursor = node.call("GET", f"{JOBS_ROUTE}/internalStats")["cursors"]["pool"]
    answers[f"{JOBS_ROUTE}/internalStats"] = {"cursors": {"pool": only(cursor, "markDeletePosition", "individuallyDeletedMessages")}}
    backlog = only(node.call("GET", f"{JOBS_ROUTE}/stats")["subscriptions"]["pool"], "backlogMessages")
    answers[f"{JOBS_ROUTE}/stats"] = {"subscriptions": {"pool": backlog}}
    partitions = []
    for topic in answers["/api/v1/topics"]["items"]:
        for it in node.partitions(topic["name"]):
            is_lost = is_restored and not topic["tiered"]
            partitions.append({"topic": topic["name"], "partition": it["partition"], "start": 0 if is_lost else it["earliest"],
                               "records": [] if is_lost else node.records(topic["name"], it["partition"])})
    with connect(node.pulsar) as client:
        last_sequence_id = client.create_producer(JOBS, producer_name="deduplicated").last_sequence_id()
    return {"routes": answers, "groups": groups, "partitions": partitions, "purged": [],
            "entries": {route: node.entry(route) for route in node.entry_routes},
            "idempotent": {"topic": "codecs", "partition": 1, "offset": len(node.sent["codecs", 1]) - 1},
            "deduplicated": {"topic": JOBS, "producer": "deduplicated", "last_sequence_id": last_sequence_id}}


def kill_in_mid_work(node, expected):
    """Without its bucket the node can neither decide an offload nor finish a deletion. The next start must do both."""
    (HOME / "bucket").rename(HOME / "away")
    node.call("POST", "/api/v1/topics/paged/offload")
    eventually(lambda: "intent" in node.kinds("data/topics/paged-*/0/remote.state"), what="the intent to offload")
    node.call("DELETE", "/api/v1/topics/half-deleted")
    node.kill()
    (HOME / "away").rename(HOME / "bucket")

    # A start may finish that offload or undo it. The check that follows finds an orphan if it does neither.
    expected["routes"]["/api/v1/topics/paged/partitions"] = {"items": [{"latest": len(node.sent["paged", 0])}]}
    topics = expected["routes"]["/api/v1/topics"]
    topics["items"] = [it for it in topics["items"] if it["name"] != "half-deleted"]
    expected["partitions"] = [it for it in expected["partitions"] if it["topic"] != "half-deleted"]
    (folder,) = HOME.glob("bucket/half-deleted-*")
    expected["purged"] = [folder.name]


def generate(node):
    for arguments in ["genrsa -out rsa.private 2048", "rsa -in rsa.private -pubout -out rsa.public"]:
        subprocess.run(["openssl", *arguments.split()], cwd=HOME, check=True, capture_output=True)
    node.serve()
    expected = {"settings": NODE_KEEPS, "user": USER, "password": PASSWORD, "token": write_catalog(node)}
    write_tiered(node, "plain")
    write_cursor(node)
    node.drain()
    assert node.stop() == 0

    # A restore leaves an epoch in the heads, the identity and the producers' state.
    shutil.rmtree(node.data)
    node.firn("restore", "--data-dir", node.data, "--remote", node.remote_url)
    node.serve("remote.compression.type=zstd")
    write_tiered(node, "zstd")
    for number in range(42):  # A head makes a page once it has 40 links.
        node.produce("paged", [(None, b"segment %d" % number)], idempotent=False)
        node.offload("paged")
    write_compacted(node, "compacted")
    write_expired(node)
    node.create("local", {"segment.bytes": "1MiB", "message.timestamp.type": "LogAppendTime"})
    for number in range(4):
        node.produce("local", [(None, b"%d".ljust(400_000, b".") % number)])
    groups = write_groups(node)
    node.drain()
    expected["plain-bucket"] = describe(node, groups, is_restored=True)
    assert node.stop() == 0
    for copy in ["plain-bucket", "restored-bucket"]:
        shutil.copytree(HOME / "bucket", HOME / copy)
    node.firn("restore", "--data-dir", HOME / "restored", "--remote", f"file://{HOME}/restored-bucket")

    # All from here on is in the journal, after its last checkpoint.
    (HOME / "keyring").write_text(KEYRING)
    node.serve("remote.compression.type=zstd", f"remote.encryption.keyring={HOME}/keyring")
    write_tiered(node, "encrypted")
    write_compacted(node, "compacted-in-journal")
    node.create("deleted")
    node.produce("deleted", [(None, b"gone")])
    node.call("DELETE", "/api/v1/topics/deleted")
    node.create("terminated")
    node.produce("terminated", [(None, b"last")])
    node.call("POST", "/admin/v2/persistent/public/default/terminated/terminate")
    node.delete_before("local", 1)
    node.create("half-deleted", TIERED)
    node.produce("half-deleted", [(None, b"in the bucket")])
    node.drain()
    expected["bucket"] = describe(node, groups, is_restored=True)
    write_tiered(node, "not offloaded")
    node.produce("paged", [(None, b"undecided")], idempotent=False)
    expected["data"] = describe(node, groups, is_restored=False)
    kill_in_mid_work(node, expected["data"])
    assert node.kinds("data/journal/roster").count("journal") == 2 and "garbage" in node.kinds("bucket/expired-*/0/head")
    return expected


def pack(archive):
    def neutral(entry):
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=1_000_000_000, deep=False)
    with open(archive, "wb") as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
        with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for name in ["data", "bucket", "plain-bucket", "keyring", "restored", "restored-bucket"]:
                tar.add(HOME / name, name, filter=neutral)


def layout(value, indent=""):
    """JSON with a line for each record."""
    flat, inner = json.dumps(value), indent + " "
    if isinstance(value, dict) and len(flat) > 120:
        return "{\n" + ",\n".join(f"{inner}{json.dumps(key)}: {layout(it, inner)}" for key, it in value.items()) + f"\n{indent}}}"
    if isinstance(value, list) and len(flat) > 120 and not isinstance(value[0], int):
        return "[\n" + ",\n".join(inner + layout(it, inner) for it in value) + f"\n{indent}]"
    return flat


def main(binary, name, scratch=None):
    archive = HERE / f"{name}.tar.gz"
    if archive.exists():
        sys.exit(f"{archive} exists, and is never made again once it is released; choose another name")
    if not scratch:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            again = [sys.executable, __file__, Path(binary).resolve(), name, scratch]
            sys.exit(subprocess.run(["unshare", "--map-root-user", "--uts", "--mount", *again]).returncode)
    host = socket.gethostname()
    socket.sethostname("golden")
    subprocess.run(["mount", "--bind", scratch, HOME], check=True)
    node = Golden(binary)
    try:
        expected = generate(node)
    finally:
        node.kill()
    for reserve in HOME.glob("*/journal/*.reserve"):
        os.truncate(reserve, 0)  # It only holds space back.
    private = [word.encode() for word in [host, scratch, binary, str(HERE)] if len(word) > 4]  # Random bytes spell shorter ones.
    for path in (path for path in HOME.rglob("*") if path.is_file() and path.name != "output"):
        assert not any(word in path.read_bytes() for word in private), f"{path} names this machine"
    pack(archive)
    (HERE / f"{name}.json").write_text(layout(expected) + "\n")
    os._exit(0)  # The groups' members would wait for the node in order to leave.


if __name__ == "__main__":
    main(*sys.argv[1:])
