"""Hadoop and S3 on loopback."""

import os
import shutil
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import psutil

from tests.deploy.submitting import QUICK_JVM
from tests.integration.deploy import software
from tests.support.installs import free_port, listening, run, server

ACCESS_KEY, SECRET_KEY = "test-access", "test-secret-key"


@dataclass
class Hadoop:
    folder: Path
    process: psutil.Process

    @property
    def conf(self):
        return self.folder / "conf"

    def setting(self, name):
        site = ElementTree.parse(self.conf / "core-site.xml")
        return site.findtext(f"property[name='{name}']/value")


@contextmanager
def hadoop(folder):
    java = Path(shutil.which("java")).resolve()
    command = [java, *QUICK_JVM.split(), "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    command += [f"-Dtest.build.data={folder}", f"-Djava.io.tmpdir={folder}"]
    command += ["-cp", software.minicluster() / "*", Path(__file__).with_name("Cluster.java")]
    # Containers inherit this environment, so it leads to neither the checkout nor its packages.
    bare = {"PATH": os.defpath, "JAVA_HOME": str(java.parents[1])}
    ready = (folder / "ready").exists
    with server(command, ready=ready, log=folder / "log", cwd=folder, env=bare) as process:
        cluster = Hadoop(folder, psutil.Process(process.pid))
        try:
            yield cluster
        finally:
            # YARN gives each container a process group of its own.
            for container in cluster.process.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    container.kill()
    for bulky in [folder / "hdfs", *folder.glob("yarn/*/*localDir*")]:
        shutil.rmtree(bulky, ignore_errors=True)


@dataclass
class S3:
    address: str
    port: int

    @property
    def url(self):
        return f"http://{self.address}:{self.port}"

    def settings(self):
        """Static credentials and a fixed region, so that S3A asks nobody else for either."""
        return {
            "fs.s3a.endpoint": self.url,
            "fs.s3a.endpoint.region": "us-east-1",
            "fs.s3a.path.style.access": "true",
            "fs.s3a.aws.credentials.provider": (
                "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
            ),
            "fs.s3a.access.key": ACCESS_KEY,
            "fs.s3a.secret.key": SECRET_KEY,
        }

    def put(self, path, body=""):
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{ACCESS_KEY}:{SECRET_KEY}"]
        signed += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--noproxy", "*"]
        url = f"{self.url}/{path}"
        run("curl", "-sS", "--fail-with-body", "--retry", 20, *signed, "-X", "PUT", "-d", body, url)


@contextmanager
def s3(folder, address="127.0.0.1"):
    store = S3(address, free_port())
    command = [software.minio() / "minio", "server", "--address", f"{address}:{store.port}"]
    settings = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    ready = partial(listening, store.port, address)
    with server([*command, folder / "data"], ready=ready, log=folder / "log", env=settings):
        store.put("crawls")
        yield store
