"""A stand-in for a URLFrontier server, which reads requests by their field numbers alone."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from sparkcrawl.bridges.frontier import client


def fields(data):
    return {each.field_number: each.data for each in UnknownFieldSet(Empty.FromString(data))}


@dataclass
class Queue:
    urls: dict = field(default_factory=dict)  # each URL's depth
    blocked_until: int = 0
    delay: int | None = None


class StandIn:
    """Does as URLFrontier 2.5 does.

    It skips a URL that it knows, or whose key is too long. It ignores a block or a delay for a
    queue that it does not have, and any block replaces the one before.
    """

    def __init__(self):
        self.queues = {}  # by crawl id and key
        self.answers = {}  # statuses to give a URL before it is accepted

    def put(self, requests, _):
        for request in requests:
            info = fields(fields(fields(request)[1])[1])
            url, entry = info[1].decode(), fields(info.get(3, b""))
            depth = int(fields(entry[2])[1]) if entry.get(1) == b"depth" else None
            name = info.get(4, b"").decode(), info[2].decode()
            if self.answers.get(url):
                status = self.answers[url].pop(0)
            elif len(name[1]) > 255 or url in self.queues.get(name, Queue()).urls:
                status = client.SKIPPED
            else:
                status = client.OK
                self.queues.setdefault(name, Queue()).urls[url] = depth
            yield client.Ack(id=url, status=status).SerializeToString()

    def list_queues(self, request, _):
        given = fields(request)
        active = [
            key
            for (crawl_id, key), queue in list(self.queues.items())
            if crawl_id == given.get(4, b"").decode()
            and queue.urls
            and queue.blocked_until < time.time()
        ]
        return client.StringList(values=active[: given.get(2, 100)]).SerializeToString()

    def stats(self, request, _):
        given = fields(request)
        queue = self.queues.get((given.get(2, b"").decode(), given[1].decode()), Queue())
        return client.Stats(size=len(queue.urls)).SerializeToString()

    def setter(self, attribute):
        def handle(request, _):
            given = fields(request)
            if queue := self.queues.get((given.get(3, b"").decode(), given[1].decode())):
                setattr(queue, attribute, given.get(2, 0))
            return b""

        return grpc.unary_unary_rpc_method_handler(handle)


@contextmanager
def serving(service="urlfrontier.URLFrontier", without=None):
    frontier = StandIn()
    methods = {
        "GetActive": grpc.unary_unary_rpc_method_handler(lambda *_: b"\x08\x01"),
        "PutURLs": grpc.stream_stream_rpc_method_handler(frontier.put),
        "ListQueues": grpc.unary_unary_rpc_method_handler(frontier.list_queues),
        "GetStats": grpc.unary_unary_rpc_method_handler(frontier.stats),
        "BlockQueueUntil": frontier.setter("blocked_until"),
        "SetDelay": frontier.setter("delay"),
    }
    methods.pop(without, None)
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler(service, methods)]
    )
    frontier.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield frontier
    finally:
        server.stop(0).wait()
