"""Rounds that begin at index, and an OpenSearch stand-in for them to write to."""

import hashlib
import json
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa

from sparkcrawl.store import schema
from sparkcrawl.store.schema import CATALOG
from sparkcrawl.store.state import WRITES_PER_COMMIT, Segment
from sparkcrawl.web.extract.minhash import minhash
from tests.support.frames import frame, place

NO_WRITE_INDEX = {
    "type": "illegal_argument_exception",
    "reason": "no write index is defined for alias [pages]. The write index may be explicitly "
    "disabled using is_write_index=false",
}


def words(topic, count=200, edits=()):
    """A text that shares no word with another topic's. Each edit changes five shingles."""
    return " ".join(f"{topic}{'x' * (n in edits)}{n}" for n in range(count))


def page(main_text, menu="Home", **more):
    """The columns of a parsed page, and its `score`."""
    return {
        "outcome": "parsed",
        "text": f"{menu} {main_text}",
        "main_text": main_text,
        "text_hash": hashlib.md5(main_text.encode()).hexdigest(),
        "minhash": minhash(main_text),
        "score": 1.0,
    } | more


def updated_round(crawl, *slices, old_status="unfetched"):
    """Commits a segment as update leaves it. A slice maps URLs to a `page`, or to None if gone."""
    context = crawl._context
    with context.claim("update", create=True), context.transaction() as txn:
        number, version = txn.state.last_segment + 1, (txn.state.version + 1) * WRITES_PER_COMMIT
        stamps = {"segment": number, "_version": version, "_deleted": False}
        records, parts, links = [], (), 0
        for pages in slices:
            parsed = [place(url) | stamps | columns for url, columns in pages.items() if columns]
            parts += txn.write("pages", pa.Table.from_pylist(parsed, CATALOG["pages"].stored))
            records += [_record(url, columns, old_status) for url, columns in pages.items()]
            links += sum(len(row.get("outlinks", ())) for row in parsed)
        txn.expect(len(records), urls=max(len(records), links), pages=len(records))
        txn.swap("pages", new=parts)
        layers = txn.upsert("crawldb", frame(context.spark, schema.CHANGES, records))
        done = ("fetch", "parse", "update")
        segment = Segment(number, 0, len(records), 1, "host", done, counts={"links": links})
        txn.change(lambda state: replace(state, unindexed=(*state.unindexed, *layers)))
        txn.change(lambda state: state.with_segment(segment.with_parts(pages=parts)))
        context.commit(txn, "update", {})


def _record(url, page, old_status):
    found = {"status": "fetched", "score": page["score"]} if page else {"status": "gone"}
    return place(url) | found | {"old_status": old_status}


class _OpenSearch(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.write_only:
            self._forbid()
        elif self.path.endswith("/_count"):
            self._reply(200, {"count": len(self.server.documents)})
        else:
            self._reply(200, {"pages": {"mappings": self.server.mappings}})

    def do_PUT(self):
        self.server.mappings["properties"] |= json.loads(self._body())["properties"]
        self._reply(200, {"acknowledged": True})

    def do_POST(self):
        if self.path.endswith("/_bulk"):
            self._bulk(map(json.loads, self._body().splitlines()))
        elif self.server.write_only:
            self._body()
            self._forbid()
        elif self.path.endswith("/_count"):
            asked = json.loads(self._body())["query"]["ids"]["values"]
            shown = self.server.documents.keys() - self.server.hidden
            self._reply(200, {"count": len(shown.intersection(asked))})
        else:
            self._reply(400 if self.server.fails_at_the_end else 200, {"_shards": {}})

    def _bulk(self, lines):
        items = []
        for line in lines:
            ((action, target),) = line.items()
            document, url = None if action == "delete" else next(lines), target["_id"]
            if action == "update":
                items.append({action: {"status": 200 if url in self.server.documents else 404}})
                continue
            if self.server.no_write_index:
                items.append({action: {"status": 400, "error": NO_WRITE_INDEX}})
                continue
            known = self.server.documents.pop(url, None)
            if document:
                self.server.documents[url] = document
                self.server.received.append(url)
            items.append({action: {"status": 200 if known else 201 if document else 404}})
        self._reply(200, {"items": items})

    def _forbid(self):
        self._reply(403, {"error": {"type": "security_exception", "reason": "no permissions"}})

    def _body(self):
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def _reply(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@contextmanager
def opensearch_stand_in():
    """An index in memory, with its `documents`, the URLs `received`, and faults to switch on."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _OpenSearch) as server:
        server.documents, server.received, server.mappings = {}, [], {"properties": {}}
        server.hidden = set()  # URLs that no search finds, as behind a filtered alias
        server.write_only = server.no_write_index = server.fails_at_the_end = False
        server.url = f"http://127.0.0.1:{server.server_port}/pages"
        server.settings = {"index.engine": "opensearch", "index.url": server.url}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
