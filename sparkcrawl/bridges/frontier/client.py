"""Calls a URLFrontier 2 server over gRPC. Every call is idempotent.

A push needs only a few messages, so they are built here from their field numbers.
"""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from sparkcrawl.errors import CrawlError, InputError

_Field = descriptor_pb2.FieldDescriptorProto
_SCALAR_TYPES = {
    "string": _Field.TYPE_STRING,
    "uint32": _Field.TYPE_UINT32,
    "uint64": _Field.TYPE_UINT64,
}

# Fields are numbered from 1 in this order. On the wire a map is a list of entries.
_MESSAGES = {
    "StringList": {"values": "string[]"},
    "Entry": {"key": "string", "value": "StringList"},
    "URLInfo": {"url": "string", "key": "string", "metadata": "Entry[]", "crawl_id": "string"},
    "Discovered": {"info": "URLInfo"},
    "URLItem": {"discovered": "Discovered"},
    "Ack": {"id": "string", "status": "uint32"},
    "Block": {"key": "string", "time": "uint64", "crawl_id": "string"},
    "Delay": {"key": "string", "seconds": "uint32", "crawl_id": "string"},
    "Pagination": {"start": "uint32", "size": "uint32", "inactive": "uint32", "crawl_id": "string"},
    "QueueName": {"key": "string", "crawl_id": "string"},
    "Stats": {"size": "uint64"},
}

OK, SKIPPED, FAILED = range(3)

DEFAULT_PORT = 7071

_CONNECT_SECONDS = 10
_CALL_SECONDS = 120
_CALLS_IN_FLIGHT = 64
_ATTEMPTS = 3
_MAX_KEY_LENGTH = 255  # the server's
_CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]


@contextmanager
def connect(address: str, crawl_id: str = "") -> Iterator["FrontierClient"]:
    target = _target(address)
    with grpc.insecure_channel(f"dns:///{target}", _CHANNEL_OPTIONS) as channel:
        try:
            yield FrontierClient(channel, crawl_id)
        except grpc.RpcError as error:
            raise CrawlError(_explain(target, error)) from None


class FrontierClient:
    def __init__(self, channel: Any, crawl_id: str) -> None:
        self._channel = channel
        self._crawl_id = crawl_id

    def ping(self) -> None:
        self._channel.unary_unary(_method("GetActive"))(b"", timeout=_CONNECT_SECONDS)

    def put(self, urls: Sequence[tuple[str, str, int | None]]) -> Counter[str]:
        """Adds each (url, key, depth) that the server lacks, and counts `known` and `refused`.

        The server says SKIPPED for both, and refuses a URL only for its key's length.
        """
        call = self._channel.stream_stream(_method("PutURLs"), None, Ack.FromString)
        waiting = {url: self._discovered(url, key, depth) for url, key, depth in urls}
        unfit = {url for url, key, _ in urls if len(key) > _MAX_KEY_LENGTH}
        skipped: Counter[str] = Counter()
        for _ in range(_ATTEMPTS):
            for ack in call(iter([*waiting.values()]), timeout=_CALL_SECONDS):
                is_settled = ack.status != FAILED and waiting.pop(ack.id, None)
                if is_settled and ack.status == SKIPPED:
                    skipped["refused" if ack.id in unfit else "known"] += 1
            if not waiting:
                return skipped
        raise CrawlError(f"the URLFrontier server failed to store {next(iter(waiting))}")

    def blocked(self, keys: Sequence[str]) -> set[str]:
        """Returns the keys whose queues are blocked now: they have URLs, yet are not active.

        No call tells when a block ends, or whether an empty queue has one.
        """
        try:
            active = self._active_queues() if keys else set()
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNIMPLEMENTED:  # blocks matter more than this look
                return set()
            raise
        idle = [key for key in keys if key not in active]
        names = (QueueName(key=key, crawl_id=self._crawl_id) for key in idle)
        stats = map(Stats.FromString, self._call_each("GetStats", names))
        return {key for key, queue in zip(idle, stats, strict=True) if queue.size}

    def block(self, blocks: Iterable[tuple[str, float]]) -> None:
        """Blocks each key's queue until a time in seconds since the epoch. 0 lifts a block."""
        requests = (
            Block(key=key, time=math.ceil(until), crawl_id=self._crawl_id) for key, until in blocks
        )
        self._call_each("BlockQueueUntil", requests)

    def delay(self, delays: Iterable[tuple[str, float]]) -> None:
        """Sets each key's delay. The API takes whole seconds, so fractions round up."""
        requests = (
            Delay(key=key, seconds=math.ceil(min(seconds, 2**31 - 1)), crawl_id=self._crawl_id)
            for key, seconds in delays
        )
        self._call_each("SetDelay", requests)

    def _active_queues(self) -> set[str]:
        """Lists the active queues in one page, since handing out URLs reorders them."""
        everything = Pagination(size=2**31 - 1, crawl_id=self._crawl_id)
        (listed,) = self._call_each("ListQueues", [everything])
        return set(StringList.FromString(listed).values)

    def _discovered(self, url: str, key: str, depth: int | None) -> bytes:
        metadata = [] if depth is None else [{"key": "depth", "value": {"values": [str(depth)]}}]
        info = URLInfo(url=url, key=key, metadata=metadata, crawl_id=self._crawl_id)
        return bytes(URLItem(discovered={"info": info}).SerializeToString())

    def _call_each(self, name: str, requests: Iterable[Any]) -> list[bytes]:
        call = self._channel.unary_unary(_method(name))
        calls: deque[Any] = deque()
        replies = []
        for request in requests:
            calls.append(call.future(request.SerializeToString(), timeout=_CALL_SECONDS))
            if len(calls) == _CALLS_IN_FLIGHT:
                replies.append(calls.popleft().result())
        return replies + [pending.result() for pending in calls]


def _method(name: str) -> str:
    return f"/urlfrontier.URLFrontier/{name}"


def _target(address: str) -> str:
    found = re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?", address.strip())
    port = int(found[2] or DEFAULT_PORT) if found else 0
    if not found or not 0 < port < 65536:
        raise InputError("a URLFrontier address is HOST or HOST:PORT, such as localhost:7071")
    return f"{found[1]}:{port}"


def _explain(target: str, error: Any) -> str:
    if error.code() == grpc.StatusCode.UNIMPLEMENTED:
        return f"the server at {target} is not URLFrontier 2"
    if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
        return f"the URLFrontier server at {target} does not answer"
    cause = " ".join((error.details() or error.code().name).split())
    if error.code() == grpc.StatusCode.UNAVAILABLE:
        return f"cannot reach the URLFrontier server at {target}: {cause.rpartition(': ')[2]}"
    return f"the URLFrontier server at {target} failed: {cause}"


def _message_pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="frontier.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, declared) in enumerate(fields.items(), 1):
            kind = declared.removesuffix("[]")
            label = _Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED
            field = message.field.add(name=field_name, number=number, label=label)
            field.type = _SCALAR_TYPES.get(kind, _Field.TYPE_MESSAGE)
            if kind not in _SCALAR_TYPES:
                field.type_name = f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_MESSAGE_POOL = _message_pool()


def _message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_MESSAGE_POOL.FindMessageTypeByName(name))


URLInfo, URLItem, Ack = map(_message_class, ("URLInfo", "URLItem", "Ack"))
Block, Delay, Pagination = map(_message_class, ("Block", "Delay", "Pagination"))
QueueName, Stats, StringList = map(_message_class, ("QueueName", "Stats", "StringList"))
