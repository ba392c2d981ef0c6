"""Recognises short pages that only stand in for content.

There are five kinds: a soft 404, a login form, a maintenance notice, a shell that is empty until
its scripts run, and a stub that only refreshes to another URL. Each is judged by what the page says
outside its site's header, menus and footer. The main text would not do for that: it can be turned
off, and it always finds something to keep.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pcre2
import re2
from selectolax.lexbor import LexborNode

from sparkcrawl.web.extract.html import lines
from sparkcrawl.web.extract.records import Extraction, Refresh

MAX_PAGE_LENGTH = 12_000  # characters of text, menus included
MAX_WORDS = 150

_FRAME_TAGS = frozenset({"nav", "aside", "footer", "dialog", "noscript", "svg", "select"})
_FRAME_ROLES = frozenset({"banner", "navigation", "complementary", "contentinfo", "dialog"})
_FRAME_NAME = re.compile(
    r"(?:^|\s)(?:(?:site|main|top|left|right)[-_]?)?"
    r"(?:header|masthead|footer|sidebar|nav|navbar|navigation|menu|breadcrumbs?|modal"
    r"|cookies?[-_]?(?:banner|bar|consent|notice))(?!\S)"
)
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none")
_CONTROLS = frozenset({"a", "button", "label"})
# Chinese, Japanese and Thai have no spaces, so a few characters count as a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[\u0e00-\u0e7f]{1,5}|\w[^\s\u3040-\u9fff]*")


@dataclass
class Content:
    """A page's own words in lower case. Those of links, buttons and labels are `controls`."""

    text: str = ""
    controls: str = ""
    elements: list[LexborNode] = field(default_factory=list)

    @cached_property
    def words(self) -> int:
        return count_words(self.text)

    def find(self, *tags: str) -> list[LexborNode]:
        return [element for element in self.elements if element.tag in tags]


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


def _occurs(phrases: Any, text: str) -> bool:
    """Searches with RE2. Given bytes, it need not turn its offsets back into characters."""
    return phrases.search(text.encode(errors="replace")) is not None


def short_content(extraction: Extraction) -> Content | None:
    """Returns the page's own content, or None if that has more than `MAX_WORDS`."""
    if len(extraction.text) > MAX_PAGE_LENGTH:
        return None
    if extraction.tree is None:
        content = Content(extraction.text.lower())
        return content if content.words <= MAX_WORDS else None
    body = extraction.tree.body
    main = body and body.css_first("main, [role=main]")
    return _read_content(main or body, in_main=main is not None) if body else None


def _read_content(root: LexborNode, in_main: bool) -> Content | None:
    parts, controls, elements, words = [], [], [], 0
    waiting = [(root.first_child, in_main, False)]
    while waiting:
        node, in_article, in_control = waiting.pop()
        if node is None:
            continue
        waiting.append((node.next, in_article, in_control))
        if node.is_text_node and in_control:
            controls.append(node.text_content or "")
        elif node.is_text_node:
            parts.append(node.text_content or "")
            words += count_words(parts[-1])
            if words > MAX_WORDS:
                return None
        elif node.is_element_node and not _is_frame(node, in_article):
            elements.append(node)
            in_article |= node.tag == "article"
            waiting.append((node.first_child, in_article, in_control or node.tag in _CONTROLS))
    return Content(lines("".join(parts)).lower(), lines(" ".join(controls)).lower(), elements)


def _is_frame(element: LexborNode, in_article: bool) -> bool:
    if element.tag in _FRAME_TAGS or (element.tag == "header" and not in_article):
        return True
    attributes = element.attributes
    if not attributes:
        return False
    names = f"{attributes.get('id') or ''} {attributes.get('class') or ''}".lower()
    return bool(
        ("hidden" in attributes and not names.startswith("s:"))  # React streams parts as `S:1`
        or attributes.get("role") in _FRAME_ROLES
        or _NOT_DISPLAYED.search(attributes.get("style") or "")
        or _FRAME_NAME.search(names)
    )


# Soft 404s. Their vocabulary is in lower case.

# Says that something is missing. It is tried on every short page, so it is RE2's, whose
# time does not grow with the number of phrases.
MISSING = re2.compile(
    r"(?i)not found|(?:n['’]t|not|unable to|failed to) (?:seem to )?(?:be )?(?:found|find|locate)"
    r"|(?:n['’]t|not|no longer) exists?|no longer (?:available|here)|no such|(?:is|gone) missing"
    r"|n['’]t (?:available|here)|has been (?:removed|deleted)"
    r"|nicht (?:gefunden|finden|vorhanden|mehr)|(?:existiert|gibt es) (?:leider )?nicht"
    r"|introuvable|non trouvée?|n['’]existe (?:pas|plus)|inexistante"
    r"|pas (?:été |pu |être )+trouv[a-zé]+"
    r"|no (?:se )?(?:ha |hemos |fue |puede |pudo |podido |pudimos )*enc[ou]e?ntr[a-zó]+|no existe"
    r"|non (?:è stata )?trovat[ao]|non esiste|não (?:foi |pode ser )?encontr[a-z]+|não existe"
    r"|niet (?:worden )?(?:gevonden|vinden)|bestaat niet|hittades inte|inte hittas?|finns inte"
    r"|ikke (?:fundet|funnet|findes)|(?:findes|finnes|fant) ikke|ei löy[a-z]+"
    r"|nie (?:została )?(?:znalezion[oa]|istnieje)|nenalezena|nebyla nalezena|neexistuje"
    r"|nem található|nu a fost găsită|bulunamadı|tidak ditemukan|không tìm thấy|không tồn tại"
    r"|не найден[ао]?|не существует|не знайден[ао]|не існує|δεν? βρέθηκε|غير موجودة|לא נמצא"
    r"|找不到|未找到|不存在|見つかりません|存在しません|찾을 수 없|존재하지 않|ไม่พบ"
)

PAGES = frozenset(
    """
    page webpage seite página pagina sidan siden side sida sivua strona strony stránka oldal sayfa
    halaman trang страница сторінка сторінку σελίδα الصفحة הדף העמוד
    """.split()  # noqa: SIM905
)
# What may be missing. Plurals are not here, since "products not found" is an empty listing.
SUBJECTS = PAGES | {
    *("404", "410", "url", "file", "document", "resource", "content", "article", "post"),
    *("product", "item", "profile", "datei", "artikel", "inhalt", "fichier"),
}
UNSPACED_PAGE = re.compile("页面|頁面|网页|網頁|ページ|페이지|หน้า")

ERRORS = frozenset(
    """
    error fehler erreur errore erro fout fel fejl feil virhe błąd chyba hiba eroare hata ошибка
    помилка 错误 錯誤 エラー 오류 oops whoops ooops ups oups hoppla sorry
    """.split()  # noqa: SIM905
)

# All else that a notice may say. Any other word makes it a sentence about something.
FILLERS = frozenset(
    """
    http uh oh a an the this that it we i you your re ve s m are were is was has have be been am
    can could ca do does did seem seems looks like appears but afraid
    requested request looking look for trying tried to reach access visit view open asked wanted
    on at in our here server site website anymore any more longer unfortunately really very just
    die diese der das den sie wir es ist wurde konnte konnten kann können werden leider von ihnen
    gesuchte angeforderte gewünschte aufgerufene mehr
    la le cette que vous nous est a n avons cherchez recherchez demandée recherchée désolé
    el esta esa essa lo sentimos buscas busca buscando estás está solicitada ya
    che questa cerchi cercando stai richiesta cercata più o você procura procurando
    de deze het je u die zoekt opgevraagde kon is helaas meer
    kunde kan du söker blev ble kunne vi den szukana podana ta požadovaná az ez keresett
    aradığınız yang anda cari запрашиваемая запрошенная такая такой эта к сожалению η
    """.split()  # noqa: SIM905
)

# What such a page goes on to tell a lost visitor.
ADVICE = re.compile(
    r"sorry|apolog|oops|looking for|you (?:requested|tried|followed|typed|entered)|home ?page"
    r"|go back|back (?:to|home)|return to|(?:been|have|has|was) (?:re)?moved|mistyped|misspel"
    r"|check the (?:url|address|spelling|link)|the requested (?:page|url|file)"
    r"|try (?:a |the |our |using |one )?(?:search|link|menu)|use the (?:search|menu|nav)"
    r"|\blost\b|nothing (?:to see )?here|(?:looks|seems) like|you clicked"
    r"|leider|startseite|entschuldig|gesuchte|verschoben|désolé|accueil|cherchez|déplacée"
    r"|sentimos|inicio|buscas|spiace|cercando"
    r"|desculpe|inicial|helaas|tyvärr|startsida|forside|etusivu|przepraszamy|główn|omlouváme"
    r"|ana ?sayfa|beranda|trang chủ|сожалению|извините|главную|головну|抱歉|首页|首頁|お探し"
    r"|申し訳|トップ|죄송"
)

# The marks of a manual, a bug report, a discussion or a search.
OTHER_MATTER = re.compile(
    r"status code|response (?:code|status)|\brfc ?\d|\bindicates\b|\bmeans that|\braised\b"
    r"|(?:returned|sent|shown|occurs|happens|thrown) (?:when|if)|\b(?:server|api) (?:ret|ans|resp)"
    r"|\bhow to\b|\bbug\b|\bissue #?\d|#\d|reproduce|(?:reported|opened|posted|asked) (?:by|on)"
    r"|\b(?:i|we) (?:get|got|see)\b|\bwhen i\b|\d (?:comments?|repl(?:y|ies)|answers?)"
    r"|results for|search results|\b(?:no|0) (?:results?|\w+) match|your (?:search|query) \w+ no"
    r"|statuscode|bedeutet|signifie|significa|code d['’]état|código de estado|означает"
    r"|直し方|対処|原因|とは|解决|如何"
)
EMPTY_LISTING = re.compile(
    r"\b(?:no|0|keine|aucun|sin) (?:r[eé]sult|ergebnis|treffer|match)|filters"
)

_BARE_NOT_FOUND_WORDS = 25  # with more, a page must also speak to a lost visitor
_MAX_NOT_FOUND_WORDS = 100
_MAX_NOTICE = 300  # characters
_UNSPACED_NOTICE_WORDS = 14

_CLAUSE_END = re.compile(r"[|·•»:!?—–。！，、()\[\]]|\s-+\s|[.,](?:\s|$)|\sor\s")
_ADDRESS = re.compile(r"(?<!\S)[^\s/]*+/\S++")
_NOT_FOUND_WORD = re.compile(r"\w+")
_NOTICE_WORDS = SUBJECTS | ERRORS | FILLERS


def is_not_found(extraction: Extraction) -> bool:
    """Returns whether a page is a soft 404: short, and headed by a notice that it was not found."""
    title = (extraction.title or "")[:_MAX_NOTICE].lower()
    if len(extraction.text) > MAX_PAGE_LENGTH or not _has_clue(f"{title}\n{extraction.text}"):
        return False
    content = short_content(extraction)
    if content is None or content.words > _MAX_NOT_FOUND_WORDS or _is_other_matter(title, content):
        return False
    notices = [clause for line in (title, *_headlines(content)) for clause in _notices(line)]
    if any(map(_names_a_page, notices)):
        return content.words <= _BARE_NOT_FOUND_WORDS or _advises(content)
    # "File not found" or "Error 404" may head a manual's entry, and "404" may be a room.
    if EMPTY_LISTING.search(content.text) and "404" not in title:
        return False
    if notices:
        return (
            _advises(content)
            or len(_other_words(content) - set(_NOT_FOUND_WORD.findall(title))) <= 1
        )
    is_numbered = "404" in (*_clauses(title), *_headlines(content))
    return is_numbered and bool(ADVICE.search(content.text))


def _has_clue(text: str) -> bool:
    return "404" in text or _occurs(MISSING, text)


def _is_other_matter(title: str, content: Content) -> bool:
    has_structure = content.find("pre", "dl", "th", "time", "textarea")
    return bool(has_structure or OTHER_MATTER.search(f"{title}\n{content.text}"))


def _clauses(line: str) -> list[str]:
    without_addresses = _ADDRESS.sub(" page ", line[:_MAX_NOTICE])
    return [clause.strip() for clause in _CLAUSE_END.split(without_addresses)]


def _headlines(content: Content) -> list[str]:
    """Returns the first line, and what follows it under an exclamation or the site's name."""
    lines = content.text.split("\n", 2)[:2]
    headings = content.find("h1", "h2", "h3")
    if len(headings) > 2:  # they are the sections of something
        return lines[:1]
    if _advises(content) or _NOTICE_WORDS.issuperset(_NOT_FOUND_WORD.findall(lines[0])):
        return lines
    return [lines[0], *(" ".join(each.text_lexbor().lower().split()) for each in headings)]


def _advises(content: Content) -> bool:
    return bool(ADVICE.search(f"{content.text}\n{content.controls}"))


def _other_words(content: Content) -> set[str]:
    clauses = (clause for line in content.text.split("\n") for clause in _clauses(line))
    others = " ".join(clause for clause in clauses if not _says_only_that(clause))
    return set(_NOT_FOUND_WORD.findall(others)) - _NOTICE_WORDS


def _notices(line: str) -> list[str]:
    return list(filter(_says_only_that, _clauses(line)))


def _names_a_page(notice: str) -> bool:
    is_named = PAGES.intersection(_NOT_FOUND_WORD.findall(notice)) or UNSPACED_PAGE.search(notice)
    return bool(is_named)


def _says_only_that(clause: str) -> bool:
    """Returns whether a clause says that the page is missing, and nothing else."""
    if clause.endswith(("error page", "not found page")):  # the name of a topic
        return False
    missing = MISSING.search(clause)
    if missing is None:
        said = set(_NOT_FOUND_WORD.findall(clause))
        return "404" in said and bool(said & ERRORS) and said <= _NOTICE_WORDS
    if UNSPACED_PAGE.search(clause):
        return count_words(clause) <= _UNSPACED_NOTICE_WORDS
    rest = set(_NOT_FOUND_WORD.findall(clause.replace(missing[0], " ")))
    return rest <= _NOTICE_WORDS and (bool(rest & SUBJECTS) or missing[0] == "not found")


# Login forms.

_MAX_LOGIN_WORDS = 100  # of a page that asks its visitor to log in
_BARE_LOGIN_WORDS = 20  # of one that only has the form
_FIRST_STEP_LENGTH = 2_000  # characters, menus included; longer pages have only a "Log in" link

_LOG_IN = pcre2.compile(
    r"(?i)\b(?:log|sign)[ -]?[io]n\b|authenticat|anmeld|einloggen|connexion|connecte[rz]"
    r"|identifiez|inici(?:ar?|e|o de) ses|acced(?:i|er)\b|\bentrar\b|inloggen|aanmelden"
    r"|logg?a? in[nd]?\b|kirjaudu|zaloguj|logowanie|přihlá[sš]|giriş"
    r"|войти|вход\b|登录|登入|ログイン|로그인"
)
_FORM_CLUE = pcre2.compile(rb"""(?i)=["']?(?:password|SAMLRequest)["'\s/>]""")
_ACCOUNT_FIELD = re.compile(r"user|login|identifier|e-?mail|account", re.IGNORECASE)
_DEMAND = re.compile(
    r"(?:please|must|need to) (?:be )?(?:log|sign)|(?:log|sign) ?in to (?:cont|view|see|read)"
)
_PROVIDER = re.compile(r"(?:continue|(?:log|sign) ?in) (?:with|using|via) |\bsso\b|single sign")


def is_login(extraction: Extraction) -> bool:
    """Returns whether a page is little but a login form."""
    if extraction.tree is None or len(extraction.text) > MAX_PAGE_LENGTH:
        return False
    title = extraction.title or ""
    text = extraction.text if len(extraction.text) <= _FIRST_STEP_LENGTH else ""
    if not (_FORM_CLUE.search(extraction.markup or b"") or _LOG_IN.search(f"{title}\n{text}")):
        return False
    content = short_content(extraction)
    if content is None or content.words > _MAX_LOGIN_WORDS or content.find("pre"):
        return False
    inputs = content.find("input")
    asks = bool(_LOG_IN.search(f"{title}\n{_heading(content)}"))
    if any(map(_is_credential, inputs)):
        is_bare = content.words + count_words(content.controls) <= _BARE_LOGIN_WORDS
        return not _has_article(content) and (asks or is_bare or _demands_it(content))
    return asks and content.words <= 2 * _BARE_LOGIN_WORDS and _is_first_step(content, inputs)


def _heading(content: Content) -> str:
    """Returns the page's own heading, and not that of a box beside it."""
    headings = content.find("h1")
    return headings[0].text_lexbor() if headings else content.text.partition("\n")[0]


def _demands_it(content: Content) -> bool:
    return content.words <= 2 * _BARE_LOGIN_WORDS and bool(_DEMAND.search(content.text))


def _has_article(content: Content) -> bool:
    return any(
        not article.css_first("form, input, button") for article in content.find("article")[:1]
    )


def _is_credential(field: LexborNode) -> bool:
    attributes = field.attributes
    is_password = (attributes.get("type") or "").lower() == "password"
    return is_password or attributes.get("name") == "SAMLRequest"


def _is_first_step(content: Content, inputs: list[LexborNode]) -> bool:
    """Returns whether the page asks only who the visitor is, or who can vouch for them."""
    names = ("type", "name", "id", "autocomplete")
    described = (" ".join(each.attributes.get(name) or "" for name in names) for each in inputs)
    asks_account = any(_ACCOUNT_FIELD.search(it) and "hidden" not in it for it in described)
    return asks_account or bool(_PROVIDER.search(content.controls))


# Maintenance notices.

_MAX_MAINTENANCE_WORDS = 60
_MAINTENANCE_NOTICE = re2.compile(
    r"(?i)(down|offline|unavailable) for (scheduled |routine |planned )?maintenance"
    r"|under(going)? (scheduled )?maintenance|maintenance mode|be (right )?back (soon|shortly)"
    r"|we.ll be right back"
    r"|(site|service|server|shop|store) (is )?(temporarily|currently) (unav|offl|down)"
    r"|error establishing a database connection|wartungs(arbeiten|modus)|en maintenance"
    r"|en mantenimiento|in manutenzione|em manutenção|технические работы|メンテナンス中|维护中"
)
_OWN_TOPIC = re.compile("maint|status|wartung", re.IGNORECASE)


def is_maintenance(extraction: Extraction, url: str) -> bool:
    """Returns whether a short page only says that its site is down for now.

    Only the title and the first line count, since a shop may say the same of one product.
    """
    if len(extraction.text) > MAX_PAGE_LENGTH or _OWN_TOPIC.search(url):
        return False
    title = extraction.title or ""
    if not _occurs(_MAINTENANCE_NOTICE, f"{title}\n{extraction.text}"):
        return False
    content = short_content(extraction)
    if content is None or content.words > _MAX_MAINTENANCE_WORDS or content.find("time"):
        return False
    first_line = content.text.partition("\n")[0]
    return _occurs(_MAINTENANCE_NOTICE, f"{title}\n{first_line}")


# Shells.

_MAX_SHELL_LENGTH = 1_500  # characters of text, menus included
_SHELL_NOTICE_WORDS = 30

_SCRIPT = pcre2.compile(rb"(?i)<script(?![^<>]{0,200}json)")
_WAITING = re.compile(
    r"\W*(?:loading|please wait|wird geladen|lädt|chargement|cargando|загрузка)(?:\W+\w+){0,3}\W*"
)
_NEEDS_SCRIPTS = re.compile(r"enabl|disabl|requir|need|turn|without|a[ck]tiv|habilit|включ")
_MOUNTS = frozenset({"root", "app", "__next", "__nuxt", "___gatsby", "svelte", "q-app"})
_MOUNT_CLUE = pcre2.compile(rf"""<app-root|=["']?(?:{"|".join(_MOUNTS)})\b""".encode())
_MEDIA = ("iframe", "video", "audio", "object", "embed", "canvas", "input", "textarea")


def is_shell(extraction: Extraction) -> bool:
    """Returns whether a page is empty until its scripts run.

    This is far stricter than the guess by which `fetch.render = "auto"` tries a page, since the
    user is warned of these pages.
    """
    if len(extraction.text) > _MAX_SHELL_LENGTH or not _SCRIPT.search(extraction.markup or b""):
        return False
    if extraction.links and not _MOUNT_CLUE.search(extraction.markup or b""):
        return False  # spares most short pages the walk
    content = short_content(extraction)
    if content is None or content.controls or content.find(*_MEDIA):
        return False
    if not all(map(_is_placeholder, content.text.splitlines())):
        return False
    if any(map(_is_mount, content.elements)):
        return True
    is_blank = not extraction.links and not content.find("img")
    return is_blank and all(map(_is_placeholder, extraction.text.lower().splitlines()))


def _is_placeholder(line: str) -> bool:
    if "javascript" in line and _NEEDS_SCRIPTS.search(line):
        return count_words(line) <= _SHELL_NOTICE_WORDS
    return bool(_WAITING.fullmatch(line))


def _is_mount(element: LexborNode) -> bool:
    """Returns whether it is the place where a known framework draws an application."""
    return element.id in _MOUNTS or element.tag == "app-root"


# Stubs.

_MAX_STUB_DELAY = 10  # seconds
_STUB_NOTICE_WORDS = 50

_MOVED = re.compile(
    r"redir[ei]|moved|forward(?:ed|ing)|new (?:address|location|home|url|(?:web)?site)|relocat"
    r"|weiter(?:ge)?leit|umgezogen|déménag|déplac|traslad|trasferit|reindirizz|verhuisd|doorgestuurd"
    r"|przekierow|перенаправ|переех|跳转|移転|移動しました"
)


def is_stub(extraction: Extraction, refresh: Refresh) -> bool:
    """Returns whether a page is there only for its refresh to send the visitor on.

    One that waits a few seconds may be part of a slide show, so it must be empty or say that it has
    moved.
    """
    content = short_content(extraction) if refresh.delay <= _MAX_STUB_DELAY else None
    if content is None:
        return False
    if refresh.is_immediate:
        return True
    is_empty = not content.text and len(content.find("a")) <= 1 and not content.find("img")
    says_so = _MOVED.search(f"{extraction.title or ''} {content.text} {content.controls}".lower())
    return is_empty or (bool(says_so) and content.words <= _STUB_NOTICE_WORDS)
