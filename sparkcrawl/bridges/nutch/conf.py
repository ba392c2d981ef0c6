"""Reads a Nutch `conf` folder, and carries its URL filters and normalisers over to `[urls]`.

`Translation` gathers the result. The module `settings` adds Nutch's other properties to it.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import re2

from sparkcrawl.config import Urls, pattern_options
from sparkcrawl.config_reader import load_config, to_toml
from sparkcrawl.errors import InputError
from sparkcrawl.textfiles import decode_file

SITE_FILE = "nutch-site.xml"

_DEFAULT_PLUGINS = "urlfilter-regex|scoring-opic|urlnormalizer-(pass|regex|basic)"
_VARIABLE = re.compile(r"\$\{([^}$ ]+)\}")
_MAX_SUBSTITUTIONS = 20  # as in Hadoop

_MATCH_ALL = (".", ".*", ".?", ".+")
_CLASS_OR_ESCAPE = re.compile(r"\[(?:\\.|[^]\\])*\]|\\.")


@dataclass
class Translation:
    """Gathers our settings for a Nutch configuration, with notes on what is dropped or differs.

    No note holds a property's value, which may be a password.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    not_carried: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def set(self, source: str, setting: str, value: Any) -> None:
        try:
            load_config(self.settings, {setting: value})
        except InputError:
            self.drop(source, f"its value is not one that {setting} takes")
        else:
            self.settings[setting] = value

    def drop(self, source: str, reason: str) -> None:
        self.not_carried.append(f"{source}: {reason}")

    def warn(self, source: str, difference: str) -> None:
        if (warning := f"{source}: {difference}") not in self.warnings:
            self.warnings.append(warning)

    def notes(self) -> list[str]:
        labelled = (("Not carried over", self.not_carried), ("Differs", self.warnings))
        lines = (f"{label}: {note}" for label, notes in labelled for note in notes)
        return [re.sub(r"[\x00-\x1f\x7f]", " ", line) for line in lines]

    def toml(self) -> str:
        comments = "".join(f"# {note}\n" for note in self.notes())
        return f"{comments}\n{to_toml(self.settings)}".lstrip()


class Conf:
    """Gives the properties of `nutch-site.xml`, and remembers which of them were translated."""

    def __init__(self, folder: str | Path, result: Translation) -> None:
        folder = Path(folder).expanduser().resolve()
        if folder.name == SITE_FILE:
            folder = folder.parent
        self.folder = folder / "conf" if (folder / "conf" / SITE_FILE).exists() else folder
        site = _read_xml(self.folder / SITE_FILE)
        if site.tag != "configuration":
            raise InputError(f"{self.folder / SITE_FILE} holds no <configuration>")
        self._values = {
            (entry.findtext("name") or "").strip(): (entry.findtext("value") or "").strip()
            for entry in site.iter("property")
        }
        self._taken = {""}
        for include in site.iter("{http://www.w3.org/2001/XInclude}include"):
            result.drop(include.get("href", "include"), "included files are not read")

    def peek(self, name: str) -> str | None:
        """Returns a property's value, or None where it is unset or empty."""
        value = self._values.get(name, "")
        for _ in range(_MAX_SUBSTITUTIONS):
            value = _VARIABLE.sub(lambda found: self._values.get(found[1], found[0]), value, 1)
        return value or None

    def take(self, name: str) -> str | None:
        """Returns what `peek` does, and marks the property as carried over."""
        self._taken.add(name)
        return self.peek(name)

    def untaken(self) -> list[str]:
        return [name for name in self._values if name not in self._taken]

    def uses(self, plugin: str) -> bool:
        wanted = self.take("plugin.includes") or _DEFAULT_PLUGINS
        return _matches_plugin(wanted, plugin) and not _matches_plugin(
            self.take("plugin.excludes") or "", plugin
        )


def _matches_plugin(pattern: str, plugin: str) -> bool:
    with suppress(re2.error):
        return bool(re2.compile(pattern, pattern_options()).fullmatch(plugin))
    raise InputError("plugin.includes or plugin.excludes is not a pattern that can be read")


def _read_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(_read_bytes(path))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not well-formed XML: {error}") from None


def _read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yields the location and text of each line that is neither blank nor a comment."""
    for number, line in enumerate(decode_file(_read_bytes(path), path.name).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield f"{path.name}, line {number}", line


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def carry_url_files(conf: Conf, result: Translation) -> None:
    """Translates the file of each URL filter and normaliser that Nutch is set to use."""
    for plugin, (file_property, default, carry) in _URL_PLUGINS.items():
        if conf.uses(plugin):
            path = conf.folder / (conf.take(file_property) or default)
            if path.is_file() and not path.name.endswith((".gz", ".bz2")):
                carry(path, result)
            else:
                result.drop(plugin, f"{path.name} is not a plain file in the folder")
    if "urls.patterns" in result.settings:
        result.settings["urls.skip_suffixes"] = []  # the patterns say which suffixes to skip


def _add_url_rule(result: Translation, place: str, name: str, entry: Any) -> None:
    """Adds an entry to the list `urls.NAME`, or notes that RE2 cannot take its pattern."""
    pattern = entry if isinstance(entry, str) else entry[0]
    try:
        if any("&&" in part for part in _CLASS_OR_ESCAPE.findall(pattern)):
            raise InputError("RE2 would take the intersection as two ampersands")
        Urls(**{name: (entry,)})  # type: ignore[arg-type]
    except InputError:
        is_loop_guard = name == "patterns" and pattern.count(r"\1/") >= 2
        instead = "; urls.max_repeats stops repeating paths" if is_loop_guard else ""
        result.drop(place, f"RE2 has no equal of this Java pattern{instead}")
    else:
        result.settings.setdefault(f"urls.{name}", []).append(entry)


def _escaped(text: str) -> str:
    return re.sub(r"[][\\.^$|?*+(){}]", r"\\\g<0>", text)


def _host_pattern(name: str, below: bool) -> str:
    if name == ".":
        return "[^/]+"
    return (r"(?:[^/]+\.)?" if below else "") + _escaped(name.lower())


def _add_for_site(result: Translation, place: str, name: str, site: str, pattern: str) -> None:
    """Adds a pattern that is to be searched for in the paths of one site."""
    start = rf"{site}(?::\d+)?"
    shape = _CLASS_OR_ESCAPE.sub("x", pattern)
    if pattern in _MATCH_ALL:
        _add_url_rule(result, place, name, f"{start}/")
    elif shape.startswith("^/") and not re.search(r"[|^]", re.sub(r"\([^^()]*\)", "", shape[1:])):
        _add_url_rule(result, place, name, start + pattern[1:])
    elif "^" not in shape:
        gap = "(?:/.*)?" if shape.startswith("/") and "|" not in shape else "/.*"
        _add_url_rule(result, place, name, f"{start}{gap}(?:{pattern})")
    else:
        result.drop(place, "this anchored pattern cannot be limited to one site")


def _regex_filter(path: Path, result: Translation) -> None:
    site = None
    for place, line in _read_lines(path):
        sign, pattern = line[0], line[1:]
        if sign in "<>":
            site = pattern.strip() if sign == ">" else None
        elif sign in "+-" and site and site not in pattern.replace("\\", ""):
            result.warn(path.name, "a rule for one host also covers its subdomains, by path alone")
            _add_for_site(
                result, place, "patterns", f"{sign}^https?://{_host_pattern(site, True)}", pattern
            )
        elif sign in "+-":
            _add_url_rule(result, place, "patterns", line)
        elif sign != " ":
            result.drop(place, "a rule starts with + or -")


def _automaton_filter(path: Path, result: Translation) -> None:
    if "urls.patterns" in result.settings:
        return result.drop(path.name, "urls.patterns already holds the regex filter's rules")
    for place, line in _read_lines(path):
        if re.search(r'[&~#@<"^$]', _CLASS_OR_ESCAPE.sub("", line)) or re.search(r"\\\w", line):
            result.drop(place, "RE2 has no equal of this automaton pattern")
        else:
            _add_url_rule(result, place, "patterns", f"{line[0]}^(?:{line[1:]})$")
    return None


def _prefix_filter(path: Path, result: Translation) -> None:
    for place, line in _read_lines(path):
        _add_url_rule(result, place, "include", f"^{_escaped(line.strip())}")


def _suffix_filter(path: Path, result: Translation) -> None:
    lines = [line.strip() for _, line in _read_lines(path)]
    mode = next((line for line in reversed(lines) if line[0] in "+-"), "-")
    suffixes = "|".join(_escaped(line) for line in lines if line[0] not in "+-")
    pattern = rf"^[^?]*(?:{suffixes})(?:\?|$)" if "P" in mode else f"(?:{suffixes})$"
    name = "exclude" if mode[0] == "+" else "include"
    if name == "include" and "urls.include" in result.settings:
        result.drop(path.name, "urls.include already holds the prefix filter's rules")
    elif suffixes:
        _add_url_rule(result, path.name, name, f"(?i){pattern}" if "I" in mode else pattern)


def _fast_filter(path: Path, result: Translation) -> None:
    site = None
    for place, line in _read_lines(path):
        word, value, *_ = [*line.partition("#")[0].split(), ""]
        if word in ("Host", "Domain") and value:
            site = f"^https?://{_host_pattern(value, word == 'Domain')}"
        elif word in ("DenyPath", "DenyPathQuery") and site and value:
            if word == "DenyPath" and value not in _MATCH_ALL:
                result.warn(path.name, "a DenyPath pattern also sees the query")
                value = re.sub(r"(?<!\\)\$$", r"(?:\\?|$)", value)
            _add_for_site(result, place, "exclude", site, value)
        else:
            result.drop(place, "not a rule of the fast filter")


def _domain_filter(setting: str) -> Callable[[Path, Translation], None]:
    def carry(path: Path, result: Translation) -> None:
        if any(_read_lines(path)):
            result.set(path.name, setting, str(path))
            result.warn(path.name, "every name also covers its subdomains")

    return carry


def _regex_normalizer(path: Path, result: Translation) -> None:
    for number, rule in enumerate(_read_xml(path).iter("regex"), 1):
        pattern, replacement = rule.findtext("pattern") or "", rule.findtext("substitution") or ""
        if (pattern, replacement) == ("(?<!:)/{2,}", "/"):  # the usual way to merge slashes
            pattern, replacement = "([^:])/{2,}", "$1/"
        place = f"{path.name}, rule {number}"
        if not pattern or re.search(r"(?<!\\)\$(?:\{|\d\d)", replacement):
            result.drop(place, "it has no pattern, or names a group other than $0 to $9")
        else:
            ours = re.sub(r"\$(\d)|\\(.?)", _group_or_literal, replacement)
            _add_url_rule(result, place, "rewrite", [pattern, ours])


def _group_or_literal(found: re.Match[str]) -> str:
    return f"\\{found[1]}" if found[1] else found[2].replace("\\", "\\\\")


def _host_rewrites(rule: Callable[[str, str], list[str]]) -> Callable[[Path, Translation], None]:
    """Returns the reader of a file whose lines are a host, or `*.name`, and a value."""

    def carry(path: Path, result: Translation) -> None:
        for place, line in _read_lines(path):
            if len(words := line.split()) == 2:
                host = _host_pattern(words[0].removeprefix("*."), words[0].startswith("*."))
                _add_url_rule(result, place, "rewrite", rule(host, words[1]))
            else:
                result.drop(place, "a line is a host and a value")

    return carry


def _new_host(host: str, target: str) -> list[str]:
    return [f"^(https?://){host}([:/])", rf"\1{target}\2"]


def _new_scheme(host: str, scheme: str) -> list[str]:
    return [f"^https?(://{host}/)", rf"{scheme}\1"]


def _final_slash(host: str, sign: str) -> list[str]:
    if sign == "+":
        return [rf"^(https?://{host}/(?:[^?]*/)?[^/.?]+)(\?|$)", r"\1/\2"]
    return [rf"^(https?://{host}/[^?]+)/(\?|$)", r"\1\2"]


# Each plugin's property for the name of its file, that file's usual name, and what reads it.
_URL_PLUGINS: dict[str, tuple[str, str, Callable[[Path, Translation], None]]] = {
    "urlfilter-regex": ("urlfilter.regex.file", "regex-urlfilter.txt", _regex_filter),
    "urlfilter-automaton": (
        "urlfilter.automaton.file",
        "automaton-urlfilter.txt",
        _automaton_filter,
    ),
    "urlfilter-prefix": ("urlfilter.prefix.file", "prefix-urlfilter.txt", _prefix_filter),
    "urlfilter-suffix": ("urlfilter.suffix.file", "suffix-urlfilter.txt", _suffix_filter),
    "urlfilter-fast": ("urlfilter.fast.file", "fast-urlfilter.txt", _fast_filter),
    "urlfilter-domain": (
        "urlfilter.domain.file",
        "domain-urlfilter.txt",
        _domain_filter("urls.allow_domains"),
    ),
    "urlfilter-domaindenylist": (
        "urlfilter.domaindenylist.file",
        "domaindenylist-urlfilter.txt",
        _domain_filter("urls.deny_domains"),
    ),
    "urlnormalizer-regex": ("urlnormalizer.regex.file", "regex-normalize.xml", _regex_normalizer),
    "urlnormalizer-host": (
        "urlnormalizer.hosts.file",
        "host-urlnormalizer.txt",
        _host_rewrites(_new_host),
    ),
    "urlnormalizer-protocol": (
        "urlnormalizer.protocols.file",
        "protocols.txt",
        _host_rewrites(_new_scheme),
    ),
    "urlnormalizer-slash": (
        "urlnormalizer.slashes.file",
        "slashes.txt",
        _host_rewrites(_final_slash),
    ),
}
