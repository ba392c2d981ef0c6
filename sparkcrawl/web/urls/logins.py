"""Recognises, by their URLs, login pages and the links that act in a logged-in user's name."""

import re
from typing import Final
from urllib.parse import parse_qsl, unquote

from sparkcrawl.web.urls.normalize import UrlParts

# Java and Python both read these two patterns.
QUERY: Final = "[?#;].*"
LOGIN: Final = (
    "(?i)(log[io]n|signin|[/._-](log[-_][io]n|sign[-_](in|on)|sso|o?auth2?|authori[sz]e"
    "|authenticate|saml2?|idp))([/._-]|$)"
)


def without_query(url: str) -> str:
    return re.sub(QUERY, "", url)


def may_be_login(url: str) -> bool:
    return re.search(LOGIN, without_query(url)) is not None


_LOGOUT = re.compile(
    r"(?:do|user|account|auth|sso|cas|saml|global|member|customer|admin|wp|jspringsecurity)?"
    r"(?:(?:log|sign)(?:me)?(?:out|off)|endsession|abmelden|ausloggen|uitloggen|afmelden"
    r"|(?:se)?d[eé]conne(?:xion|cter)|cerrarsesi[oó]n|loggaut|wyloguj)"
    r"(?:user|all|now|page|servlet|action|handler)?"
)
_DESTRUCTIVE = re.compile(
    r"(?:do|bulk)?(?:delete|del|remove|destroy|trash|purge|revoke|deactivate|unsubscribe|unpublish)"
    r"(?:all|account|item|post|comment|user|message|file|page|entry|record|topic|task)?"
)
# These are as often nouns, so they count only just after an id, or beside a token.
_CHANGING = re.compile(
    r"(?:un)?(?:like|follow|star|watch|lock|block|ban|subscribe|favou?rite|pin)|(?:up|down)?vote"
    r"|approve|reject|accept|decline|cancel|toggle|enable|disable|publish|restore|reset"
    r"|mark(?:all)?(?:as)?(?:un)?read|addto(?:cart|basket|wishlist)|(?:empty|clear)cart"
)
_ID = re.compile(r"[0-9]+|(?=.*[0-9])[0-9a-f-]{16,}")
_ID_NAME = re.compile(r"\w*ids?|pk|key|item|user|post|file|email|token|hash|confirm")
_FORGERY_TOKEN = re.compile(r"\w*[cx]srf\w*|wpnonce|sesskey|authenticitytoken|formkey|atltoken")
_TOKEN = re.compile(r"\w*token|nonce|auth|hash")
_COMMANDS = {"action", "act", "do", "op", "cmd", "command", "mode", "task", "func", "route", "a"}
_SCRIPT = re.compile(r"\.(?:php|aspx?|ashx|jsp|do|action|cgi|pl|cfm)$")
_OWN = re.compile(r"(?:my)?(?:account|profile|session|cart|basket|newsletter|subscription)s?|me")
_MANUALS = re.compile(
    r"docs?|documentation|manuals?|reference|guides?|tutorials?|help|faq|kb|howto|glossary"
)
_TITLED = re.compile(r"wiki|blog|news|(?:tag|topic|article|post|word)s?|tagged|category|search")


def is_action(target: UrlParts) -> bool:
    """Returns whether a link would log the user out, or change something in their name.

    A verb alone is no sign: `/sql/delete` is a page, and `/item/7/delete` is an action.
    """
    segments = [it.partition(";")[0] for it in unquote(target.path).lower().split("/") if it]
    parameters = [
        (_letters(name), value.lower())
        for name, value in parse_qsl(target.query.replace(";", "&"), keep_blank_values=True)
    ]
    names = [name for name, value in parameters if value]
    if any(map(_FORGERY_TOKEN.fullmatch, names)):
        return True
    has_token = any(map(_TOKEN.fullmatch, names))
    has_id = has_token or any(map(_ID_NAME.fullmatch, names))
    return any(_is_command(*each, has_id, has_token) for each in parameters) or any(
        _is_verb(segments, place, has_id, has_token) for place in range(len(segments))[-2:]
    )


def _is_command(name: str, value: str, has_id: bool, has_token: bool) -> bool:
    """Recognises `?action=delete`, `?delete=7`, `?logout` and `?title=Special:UserLogout`."""
    if name in _COMMANDS or value.startswith("special:"):
        verb = _letters(re.split("[/.:]", value)[-1])
        changes = has_id and _CHANGING.fullmatch(verb)
        return bool(changes or _LOGOUT.fullmatch(verb) or _DESTRUCTIVE.fullmatch(verb))
    if value in ("0", "false", "no"):
        return False
    changes = (has_token or name.startswith("addto")) and _CHANGING.fullmatch(name)
    removes = _DESTRUCTIVE.fullmatch(name) and (has_id or _ID.fullmatch(value))
    return bool(changes or removes or _LOGOUT.fullmatch(name))


def _is_verb(segments: list[str], place: int, has_id: bool, has_token: bool) -> bool:
    """Returns whether one of a path's last two segments tells the site to act."""
    *folders, segment = segments[: place + 1]
    parent, following = "".join(folders[-1:]), "".join(segments[place + 1 :])
    verb = _letters(segment.partition(".")[0].rpartition(":")[2])
    if following and not _ID.fullmatch(following) and following.partition(".")[0] != "index":
        return False
    is_program = has_token or _SCRIPT.search(segment) or segment.startswith("special:")
    is_in_manual = any(map(_MANUALS.fullmatch, folders))
    if _LOGOUT.fullmatch(verb):
        return bool(is_program or not (is_in_manual or _TITLED.fullmatch(parent)))
    if (is_in_manual or segment.endswith((".html", ".htm"))) and not has_id:
        return False
    is_after_id = _ID.fullmatch(parent) and not following and not _is_date(folders)
    if _DESTRUCTIVE.fullmatch(verb):
        is_before_id = _ID.fullmatch(following) and not _is_listing(parent)
        return bool(has_id or is_after_id or is_before_id or _OWN.fullmatch(parent))
    if verb == "add":
        return parent in ("cart", "basket") and bool(has_id or following)
    return bool(_CHANGING.fullmatch(verb) and (has_token or is_after_id))


def _is_date(folders: list[str]) -> bool:
    """Returns whether the folders end in a date such as `2024/05`, which a title follows."""
    return re.search(r"(?:^|/)(?:19|20)\d\d(?:/[0-3]\d){1,2}$", "/".join(folders)) is not None


def _is_listing(parent: str) -> bool:
    """Returns whether a number under this folder is a page number, as in `/tag/delete/2`."""
    return parent in ("tag", "tagged", "category", "search", "wiki")


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())
