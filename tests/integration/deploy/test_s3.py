import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

from sparkcrawl.errors import InputError, StorageError
from sparkcrawl.spark.hadoop import HadoopFileSystem
from sparkcrawl.store.log import CommitLog
from tests.deploy.contract import SharedStoreContract
from tests.deploy.submitting import SEEDS, conf, settings, submit, succeeded
from tests.integration.deploy import servers, software

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with servers.s3(tmp_path_factory.mktemp("s3")) as store:
        yield store


@pytest.fixture(scope="module")
def spark(spark, s3):
    """A session with S3A, which the shared JVM was started without."""
    session = spark.newSession()
    for jar in software.s3_connector().glob("*.jar"):
        session._jsparkSession.sharedState().jarClassLoader().addURL(
            spark._jvm.java.net.URL(jar.as_uri())
        )
    shared = spark._jsc.hadoopConfiguration()
    loader = shared.getClassLoader()
    shared.setClassLoader(session._jsparkSession.sharedState().jarClassLoader())
    for name, value in s3.settings().items():
        session.conf.set(name, value)
    yield session
    # Hadoop keeps a bucket's client, which would send the next module to this one's server.
    spark._jvm.org.apache.hadoop.fs.FileSystem.closeAll()
    shared.setClassLoader(loader)


@pytest.fixture
def root(tmp_path):
    return f"s3a://crawls/{tmp_path.name}"


@pytest.fixture
def files(spark, root):
    return HadoopFileSystem(spark, root)


class TestS3(SharedStoreContract):
    pass


def configure_bucket(spark, bucket, options):
    for name, value in options.items():
        spark.conf.set(f"fs.s3a.bucket.{bucket}.{name}", value)


@contextmanager
def relay_without_conditions(port):
    """Makes the test's server look like an older one, which knows no If-None-Match."""

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data.replace(b"If-None-Match:", b"Unknown:"))

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=copy, args=(server, self.request), daemon=True).start()
                copy(self.request, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}"
        finally:
            relay.shutdown()


def test_server_that_ignores_conditions_is_for_a_single_writer_only(spark, s3):
    # Requests are unsigned, since a signature would cover the header that the relay changes.
    s3.put("lax")
    anyone = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:*",
        "Resource": "arn:aws:s3:::lax*",
    }
    s3.put("lax?policy=", json.dumps({"Version": "2012-10-17", "Statement": [anyone]}))
    unsigned = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"
    with relay_without_conditions(s3.port) as endpoint:
        configure_bucket(spark, "lax", {"endpoint": endpoint, "aws.credentials.provider": unsigned})
        with pytest.raises(InputError, match="single_writer"):
            HadoopFileSystem(spark, "s3a://lax/crawl").publish("s3a://lax/crawl/0", b"")
        alone = HadoopFileSystem(spark, "s3a://lax/crawl", single_writer=True)
        assert [alone.publish("s3a://lax/crawl/0", data) for data in (b"a", b"b")] == [True, False]
        assert alone.read("s3a://lax/crawl/0") == b"a"


def test_wrong_credentials_are_an_error_and_not_a_missing_crawl(spark):
    configure_bucket(spark, "locked", {"secret.key": "mistyped"})
    with pytest.raises(StorageError, match="403") as refusal:
        HadoopFileSystem(spark, "s3a://locked/crawl").names("s3a://locked/crawl/_log")
    assert "mistyped" not in str(refusal.value)


def test_crawl_keeps_its_state_in_a_bucket(s3, web, files, root, tmp_path):
    (tmp_path / "crawl.toml").write_text(settings(web))
    options = conf({f"spark.hadoop.{name}": value for name, value in s3.settings().items()})
    options += ["--driver-class-path", software.s3_connector() / "*"]
    command = ["crawl", root, "--seeds", *SEEDS, "--rounds", 3, "--config", "crawl.toml"]
    succeeded(submit(tmp_path, "local", *options, "--", *command))
    assert web.paths("a.test") == web.paths("b.test") == ["/", "/1", "/2"]
    state = CommitLog(files, root).read()
    assert (state.last_segment, state.segments) == (3, ())
    assert servers.SECRET_KEY not in repr(state)
