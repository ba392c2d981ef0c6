"""Real OpenSearch and Solr servers on loopback, and rows to send to them."""

import json
import os
import pwd
import shutil
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from http.client import HTTPConnection
from urllib.parse import urlencode

import pyarrow as pa

from sparkcrawl.bridges.search.send import send
from sparkcrawl.config import Index
from sparkcrawl.store import schema
from tests.support import installs

FETCHED_AT = datetime(2026, 1, 2, 3, 4, 5, 678900, tzinfo=UTC)
QUICK_JVM = ["-Xms512m", "-Xmx512m", "-XX:TieredStopAtLevel=1"]

SOLR_MAIN = """
import org.apache.solr.embedded.*;

class Solr {
  public static void main(String[] args) throws Exception {
    var config = JettyConfig.builder().setContext("/solr").setPort(Integer.parseInt(args[1]));
    new JettySolrRunner(args[0], config.build()).start();
    Thread.currentThread().join();
  }
}"""
SOLR_CONFIG = """<config>
  <luceneMatchVersion>LATEST</luceneMatchVersion>
  <requestHandler name="/select" class="solr.SearchHandler"/>{}
</config>"""
# The jars hold no `_default` configset. These are the types of it that we rely on.
SOLR_SCHEMA = """<schema name="test" version="1.7">
  <uniqueKey>id</uniqueKey>
  <field name="id" type="string" required="true"/>
  <fieldType name="string" class="solr.StrField"/>
  <fieldType name="boolean" class="solr.BoolField"/>
  <fieldType name="pint" class="solr.IntPointField"/>
  <fieldType name="plong" class="solr.LongPointField"/>
  <fieldType name="pdouble" class="solr.DoublePointField"/>
  <fieldType name="pfloat" class="solr.FloatPointField"/>
  <fieldType name="pdate" class="solr.DatePointField"/>
  <fieldType name="text_general" class="solr.TextField" multiValued="true">
    <analyzer><tokenizer name="standard"/><filter name="lowercase"/></analyzer>
  </fieldType>
</schema>"""


def document(url, **columns):
    return {"url": url, "host": "a.test", "fetched_at": FETCHED_AT, "_deleted": False, **columns}


def deletion(url):
    return {"url": url, "host": "a.test", "_deleted": True}


def send_rows(rows, settings, fields=()):
    """The reasons of the rejected rows, by URL."""
    columns = schema.DOCUMENTS.append(pa.field("_deleted", schema.BOOL))
    rejected = send([pa.RecordBatch.from_pylist(rows, columns)], settings, fields)
    return {row["url"]: row["reason"] for batch in rejected for row in batch.to_pylist()}


class Engine:
    def __init__(self, folder):
        self.folder = folder
        self.port = installs.free_port()

    def call(self, method, path, content=None):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            body = content and json.dumps(content)
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read()
        if response.status != 200:
            raise OSError(f"{response.status} {text}")
        return json.loads(text)

    def urls(self, index, query="*:*"):
        return {found["url"] for found in self.search(index, query)}

    def _answers(self, path):
        with suppress(OSError):
            return bool(self.call("GET", path))
        return False


class OpenSearch(Engine):
    @contextmanager
    def running(self):
        prefix = installs.conda_programs("opensearch", "opensearch=3.5").parent
        home = prefix / "libexec" / "opensearch"
        (home / "plugins").mkdir(exist_ok=True)  # the package leaves out empty folders
        shutil.copytree(home / "config", self.folder / "config", dirs_exist_ok=True)
        settings = {
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": installs.free_port(),
            "http.max_content_length": "1mb",
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": False,
            "path.data": str(self.folder / "data"),
            "path.logs": str(self.folder),
        }
        (self.folder / "config" / "opensearch.yml").write_text(json.dumps(settings))
        options = self.folder / "config" / "jvm.options"
        options.write_text(options.read_text().replace("logs/", f"{self.folder}/"))
        environment = {
            **os.environ,
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib" / "jvm"),
            "OPENSEARCH_PATH_CONF": str(self.folder / "config"),
            "OPENSEARCH_TMPDIR": str(self.folder),
            "OPENSEARCH_JAVA_OPTS": " ".join(QUICK_JVM),
        }
        with installs.server(
            [home / "bin" / "opensearch"],
            ready=lambda: self._answers("/_cluster/health?wait_for_status=yellow"),
            log=self.folder / "output.log",
            env=environment,
            cwd=self.folder,
            **self._unprivileged(),
        ):
            yield self

    def _unprivileged(self):
        """OpenSearch does not run as root."""
        if os.geteuid() != 0:
            return {}
        nobody = pwd.getpwnam("nobody")
        for path in (self.folder, *self.folder.rglob("*")):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def new_index(self, name, **options):
        return Index("opensearch", f"http://127.0.0.1:{self.port}/{name}", **options)

    def search(self, index, query="*:*"):
        found = self.call("GET", f"/{index}/_search?{urlencode({'q': query, 'size': 5000})}")
        return [hit["_source"] for hit in found["hits"]["hits"]]


class Solr(Engine):
    @contextmanager
    def running(self):
        jars = installs.maven_jars("solr", "org.apache.solr:solr-test-framework:9.10.1")
        (self.folder / "solr.xml").write_text("<solr/>")
        main = self.folder / "Solr.java"
        main.write_text(SOLR_MAIN)
        with installs.server(
            ["java", *QUICK_JVM, "-cp", jars / "*", main, self.folder, self.port],
            ready=lambda: self._answers("/solr/admin/cores"),
            log=self.folder / "output.log",
            cwd=self.folder,
        ):
            yield self

    def new_index(self, name, config="", **options):
        conf = self.folder / name / "conf"
        conf.mkdir(parents=True)
        (conf / "solrconfig.xml").write_text(SOLR_CONFIG.format(config))
        (conf / "schema.xml").write_text(SOLR_SCHEMA)
        self.call("GET", f"/solr/admin/cores?action=CREATE&name={name}")
        return Index("solr", f"http://127.0.0.1:{self.port}/solr/{name}", **options)

    def search(self, index, query="*:*"):
        found = self.call("GET", f"/solr/{index}/select?{urlencode({'q': query, 'rows': 5000})}")
        return found["response"]["docs"]
