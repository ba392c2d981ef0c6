"""Makes a Markdown file of a page: a path that is safe and unique for any URL, and the content."""

import hashlib
import json
import re
import unicodedata
from base64 import b32encode
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Final
from urllib.parse import unquote

from sparkcrawl.values import parse_truth

FRONT_MATTER: Final = (
    *("url", "title", "description", "author", "published_at", "fetched_at"),
    *("language", "detected_language", "license", "optouts", "near_duplicate_of", "json_ld"),
)

# Together these keep a path under 200 bytes, which leaves room in Windows's 260.
_HOST_BYTES: Final = 48
_FOLDER_BYTES: Final = 20
_MAX_FOLDERS: Final = 4
_NAME_BYTES: Final = 32
_HASH_CHARACTERS: Final = 20  # 100 bits: too many for a site to find two URLs that share them

_PAGE_SUFFIX = re.compile(r"\.(s?html?|php|aspx?|jsp|md|txt)$", re.IGNORECASE)
_WINDOWS_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=$|\.)")
_NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def file_path(url: str) -> str:
    """Returns `host/folder/name-HASH.md`. Only the URL's hash tells files apart.

    The rest is a hint. Below the host, only a file's name has a dot, so no page can take the name
    of a folder.
    """
    authority, _, rest = url.partition("://")[2].partition("/")
    path, _, query = rest.partition("?")
    *folders, last = path.split("/")
    labels = ".".join(filter(None, (_slug(label, _HOST_BYTES) for label in authority.split("."))))
    host = _cut(labels, _HOST_BYTES) or "host"
    steps = [slug for folder in folders if (slug := _slug(folder, _FOLDER_BYTES))][:_MAX_FOLDERS]
    name = _slug(f"{_PAGE_SUFFIX.sub('', last) or 'index'} {query}", _NAME_BYTES) or "page"
    digest = b32encode(hashlib.sha256(url.encode()).digest()).decode().lower()
    safe = (_WINDOWS_DEVICE.sub(r"\1_", step) for step in (host, *steps))
    return "/".join((*safe, f"{name}-{digest[:_HASH_CHARACTERS]}.md"))


def file_content(page: Mapping[str, Any]) -> bytes:
    """Returns YAML front matter, and then `text`. Any further column is a user's field.

    Values are JSON, so none can end the front matter.
    """
    own = (name for name in page if name not in (*FRONT_MATTER, "text") and page[name] is not None)
    present = (*(name for name in FRONT_MATTER if page.get(name)), *own)
    fields = "".join(f"{_key(name)}: {_yaml(page[name])}\n" for name in present)
    return f"---\n{fields}---\n\n{page['text']}\n".encode()


def _slug(text: str, most_bytes: int) -> str:
    """Returns letters and digits in lower case, joined by hyphens."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", unquote(text)).lower())
    return _cut("-".join(words), most_bytes)


def _cut(text: str, most_bytes: int) -> str:
    return text.encode()[:most_bytes].decode(errors="ignore").rstrip("-.")


def _key(name: str) -> str:
    """Quotes a name that YAML would take for a truth value or for null."""
    return f'"{name}"' if name.lower() == "null" or parse_truth(name) is not None else name


def _yaml(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, float | Decimal):  # YAML 1.1 would read 1e+20 as text
        return f"{Decimal(str(value)):f}"
    if isinstance(value, datetime):
        return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    if isinstance(value, date):
        return value.isoformat()
    quoted = json.dumps(value, ensure_ascii=False)
    return _NOT_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)
