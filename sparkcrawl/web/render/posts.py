"""Decides which of a page's POST requests are sent.

Many applications read their content by POST. Others confirm, subscribe or count a view that way
as soon as they load, which a crawler must not do. So by default only known kinds of query pass.
"""

import json
import re
from base64 import b64decode
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from sparkcrawl.web.urls.domains import domain_of
from sparkcrawl.web.urls.normalize import UrlParts

_ENGINE_PATH = re.compile(
    r"^/1/indexes/[^/]+/(?:query|queries|objects|browse|facets/[^/]+/query)$"  # Algolia
    r"|/(?:_m?search|multi[-_]search)/?$"  # Elasticsearch, Meilisearch and Typesense
)
_SEARCH_PATH = re.compile(r"/m?search/?$")
# These are tried on each word of a path, or of a field's name.
_ASKS = re.compile(
    r"[qs]|quer(?:y|ies)|search(?:es)?|(?:term|keyword|filter|facet)s?|text|phrase"
    r"|page|limit|offset|size|sort|categor(?:y|ies)"
)
_ACTS = re.compile(
    r"(?:un)?subscri\w+|saved?|alerts?|notif\w+|(?:un)?follow|watch|track(?:ing)?|log|history"
    r"|analytics|telemetry|create|add|update|delete|remove|clear|confirm|send|register"
)
_TELLS = re.compile(r"e?mail|phone|password|event|message|mutation")
_VERB_FIELDS = ("action", "op", "operation", "method", "_method", "command", "cmd")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

MAX_BODY = 64_000  # fits HTTP/2's first window, and a socket's buffers

# A GraphQL client that gets this for a query's hash sends the query's text instead.
SEND_THE_TEXT = b'{"errors": [{"message": "PersistedQueryNotSupported"}]}'

_GRAPHQL_FIELDS = {"query", "variables", "operationName", "extensions", "id", "documentId"}
# A bare `{` is not taken for GraphQL, since lines of JSON start that way too. Nor is `query=`.
_BARE_GRAPHQL = re.compile(rb"(?:\s|#[^\r\n]*+)*+(?:query|fragment)[\s({].*\}\s*+", re.DOTALL)
_GRAPHQL_TOKEN = re.compile(r'#[^\r\n]*|"""(?s:\\"""|.)*?(?:"""|\Z)|"(?:\\.|[^"\\])*+"?|[{}]|\w+')


class PostPolicy(NamedTuple):
    mode: str  # `fetch.render_post`
    page_host: str

    def allows(self, target: UrlParts, body: bytes) -> bool:
        is_own_site = domain_of(target.host) == domain_of(self.page_host)
        if self.mode == "site" and is_own_site:
            return True
        return self.mode != "never" and is_query(target.path, body, is_own_site)


def body_of(request: dict[str, Any]) -> bytes | None:
    """Returns the body of a DevTools request. None if it is too large, or a file or stream."""
    entries = request.get("postDataEntries", [{}] if request.get("hasPostData") else [])
    if not all("bytes" in entry for entry in entries):
        return None
    body = b"".join(b64decode(entry["bytes"]) for entry in entries)
    return body if len(body) <= MAX_BODY else None


def is_query(path: str, body: bytes, is_own_site: bool = True) -> bool:
    """Returns whether a request is made of GraphQL queries alone, or is a search."""
    operations = _operations(body)
    documents = [operation.get("query") for operation in operations]
    outlines = [_top_level_words(each) if isinstance(each, str) else [] for each in documents]
    if any("{" in words and {"mutation", "subscription"} & set(words) for words in outlines):
        return False
    is_graphql = bool(outlines) and all(
        "{" in words and words[0] in ("{", "query", "fragment") for words in outlines
    )
    if is_graphql and all(operation.keys() <= _GRAPHQL_FIELDS for operation in operations):
        return True
    return is_search(path, body, is_own_site)


def is_query_hash(body: bytes) -> bool:
    """Returns whether a GraphQL request gives only a hash, which may stand for a mutation."""
    return b'"persistedQuery"' in body and any("query" not in each for each in _operations(body))


def _operations(body: bytes) -> list[dict[str, Any]]:
    """Returns the operations of a GraphQL request, which may be a batch, or bare text."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return [{"query": body.decode(errors="replace")} if _BARE_GRAPHQL.fullmatch(body) else {}]
    batch = found if isinstance(found, list) else [found]
    return [each if isinstance(each, dict) else {} for each in batch]


def _top_level_words(document: str) -> list[str]:
    """Returns a GraphQL document's words outside all braces, and a `{` for each outer pair."""
    words, depth = [], 0
    for token in _GRAPHQL_TOKEN.findall(document):
        if depth <= 0 and token[0] not in '#"':
            words.append(token)
        depth += (token == "{") - (token == "}")
    return words


def is_search(path: str, body: bytes, is_own_site: bool) -> bool:
    """Returns whether both path and body are those of a search, and not of saving or tracking one.

    A form, unlike JSON, counts only on the page's own site.
    """
    objects = _json_objects(body)
    if _ENGINE_PATH.search(path):
        # An index may have any name, and Elasticsearch has options such as `track_scores`.
        return bool(objects) and not any(
            _ACTS.fullmatch(name) for fields in objects for name in fields
        )
    if not _SEARCH_PATH.search(path) or _has_word(_ACTS, path):
        return False
    if not objects and is_own_site and (form := parse_qsl(body.decode(errors="replace"), True)):
        objects = [dict(form)]
    return bool(objects) and all(map(_only_asks, objects))


def _json_objects(body: bytes) -> list[dict[str, Any]]:
    """Returns the body's object, or that of each of its lines. Empty for anything else."""
    for texts in ([body], body.strip().splitlines()):
        try:
            found = [json.loads(text) for text in texts]
        except (ValueError, RecursionError):
            continue
        return found if all(isinstance(each, dict) for each in found) else []
    return []


def _only_asks(fields: dict[str, Any]) -> bool:
    names = " ".join(fields)
    verbs = [str(fields[name]) for name in _VERB_FIELDS if name in fields]
    inner = [name for value in fields.values() if isinstance(value, dict) for name in value]
    if _has_word(_ACTS, " ".join([names, *inner, *verbs])) or _has_word(_TELLS, names):
        return False
    return (not fields or _has_word(_ASKS, names)) and all(_has_word(_ASKS, it) for it in verbs)


def _has_word(pattern: re.Pattern[str], text: str) -> bool:
    return any(pattern.fullmatch(word.lower()) for word in _WORD.findall(text))
