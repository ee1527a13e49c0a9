"""Emulators of the three clouds' object stores, each with one bucket, and clients other than firn's that look into it."""

import subprocess
from urllib.parse import quote

import boto3
import requests
from azure.storage.blob import ContainerClient
from botocore.config import Config

from nodes import PEER, eventually, free_ports

PREFIX = "some/prefix"


class Bucket:
    """A `with` block starts the server, makes the bucket, and in the end kills the server.

    With `certificates`, a folder that holds ca.crt, public.crt and private.key, the server speaks HTTPS.
    """

    name = "firn-test"

    def __init__(self, home, certificates=None):
        self.home, self.port, self.process = home, free_ports(1), None
        self.endpoint = f"{'https' if certificates else 'http'}://127.0.0.1:{self.port}"
        self.flags = self.https_flags(certificates) if certificates else []
        self.verify = str(certificates / "ca.crt") if certificates else True
        self.url = f"{self.scheme}://{self.name}/{PREFIX}"

    def __enter__(self):
        try:
            self.start()
            self.create()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def ready(self):
        assert self.process.poll() is None, (self.home / "output").read_text()[-2000:]
        try:
            return requests.get(self.endpoint + self.health_route, timeout=5, verify=self.verify).status_code < 500
        except requests.RequestException:
            return False

    def start(self):
        command = [PEER, self.server, self.home / "data", str(self.port), *self.flags]
        with open(self.home / "output", "ab") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        eventually(self.ready, 280, f"{self.server} to start")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Minio(Bucket):
    scheme, server, health_route = "s3", "minio", "/minio/health/cluster"
    secret = "firn-test"

    def https_flags(self, certificates):
        return ["--certs-dir", certificates]

    def environment(self, endpoint):
        return {"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint, "AWS_REGION": "us-east-1",
                "AWS_ACCESS_KEY_ID": self.secret, "AWS_SECRET_ACCESS_KEY": self.secret, "AWS_SESSION_TOKEN": "",
                "AWS_CONFIG_FILE": "/dev/null", "AWS_SHARED_CREDENTIALS_FILE": "/dev/null", "AWS_EC2_METADATA_DISABLED": "true"}

    def create(self):
        self.client = boto3.client("s3", endpoint_url=self.endpoint, region_name="us-east-1", aws_access_key_id=self.secret,
                                   aws_secret_access_key=self.secret, config=Config(s3={"addressing_style": "path"}), verify=self.verify)
        self.client.create_bucket(Bucket=self.name)

    def objects(self, suffix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return {each["Key"]: each for page in pages for each in page.get("Contents", []) if each["Key"].endswith(suffix)}

    def sizes(self):
        return {key: each["Size"] for key, each in self.objects().items()}

    def read(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()


class FakeGcs(Bucket):
    scheme, server, health_route = "gs", "fake-gcs", "/_internal/healthcheck"

    def https_flags(self, certificates):
        return ["-scheme", "https", "-external-url", self.endpoint, "-cert-location", certificates / "public.crt",
                "-private-key-location", certificates / "private.key"]

    def environment(self, endpoint):
        return {"STORAGE_EMULATOR_HOST": endpoint}

    def call(self, method, route, **arguments):
        answer = requests.request(method, f"{self.endpoint}/storage/v1/b{route}", timeout=60, verify=self.verify, **arguments)
        answer.raise_for_status()
        return answer

    def create(self):
        self.call("POST", "", json={"name": self.name})

    def sizes(self):
        sizes, token = {}, None
        while True:
            page = self.call("GET", f"/{self.name}/o", params={"pageToken": token}).json()
            sizes |= {each["name"]: int(each.get("size", 0)) for each in page.get("items", [])}
            if not (token := page.get("nextPageToken")):
                return sizes

    def read(self, key):
        return self.call("GET", f"/{self.name}/o/{quote(key, safe='')}", params={"alt": "media"}).content


class Azurite(Bucket):
    scheme, server, health_route = "az", "azurite", "/"
    account, key = "firntest", "ZmlybnRlc3Q="

    def https_flags(self, certificates):
        return ["--cert", certificates / "public.crt", "--key", certificates / "private.key"]

    def environment(self, endpoint):
        return {"AZURE_STORAGE_ACCOUNT_NAME": self.account, "AZURE_STORAGE_ACCOUNT_KEY": self.key,
                "AZURE_STORAGE_ENDPOINT": f"{endpoint}/{self.account}"}

    def create(self):
        self.client = ContainerClient(f"{self.endpoint}/{self.account}", self.name,
                                      {"account_name": self.account, "account_key": self.key}, connection_verify=self.verify)
        self.client.create_container()

    def sizes(self):
        """A blob that has only staged blocks is listed too."""
        return {blob.name: blob.size for blob in self.client.list_blobs(include=["uncommittedblobs"])}

    def read(self, key):
        return self.client.download_blob(key).readall()


BUCKETS = {kind.scheme: kind for kind in (Minio, FakeGcs, Azurite)}
