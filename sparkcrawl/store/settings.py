"""Works out a command's settings, and what the crawl remembers of them.

`crawl.toml` comes first, then the settings that the crawl remembers, then those given to the
command. For a local crawl this needs no Spark.
"""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from sparkcrawl.config import FILE_SETTINGS, Config, SettingPath, masked, name_of
from sparkcrawl.config_reader import (
    build_config,
    default_of,
    entries,
    is_under,
    non_defaults,
    overlay,
    parse_toml,
    typed,
)
from sparkcrawl.errors import InputError
from sparkcrawl.spark.cluster import open_filesystem, shipped_names
from sparkcrawl.store.fields import field_columns
from sparkcrawl.store.filesystem import is_local, locate
from sparkcrawl.store.log import CommitLog
from sparkcrawl.store.state import Setting, State

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


logger = logging.getLogger("sparkcrawl.settings")

SETTINGS_FILE: Final = "crawl.toml"

# A file is read many times, and should warn of its encoding once.
_parse_once = lru_cache(parse_toml)


@dataclass(frozen=True)
class CommandLineLayer:
    """Carries settings with the option that gave them. Those of a flag are not remembered."""

    values: Mapping[str, Any] | str
    option: str
    is_flag: bool = False


Layer = Mapping[str, Any] | str | Path | CommandLineLayer
Settings = Config | Layer | list[Layer] | None


def open_crawl(
    spark: "SparkSession | None", path: str | Path, settings: Settings
) -> tuple[CommitLog, "SettingsReader"]:
    """Returns a crawl's commit log, and the reader of its settings."""
    if not str(path).strip():
        raise InputError("the crawl's path is empty")
    root = locate(path)
    log = CommitLog(open_filesystem(spark, root), root)
    return log, SettingsReader(spark, log, settings)


class SettingsReader:
    """Keeps what the caller gave, and reads the crawl's own settings afresh for each command."""

    def __init__(self, spark: "SparkSession | None", log: CommitLog, settings: Settings) -> None:
        self._spark, self._log, self._working_folder = spark, log, Path.cwd()
        self._whole = settings if isinstance(settings, Config) else None
        self._given: list[Setting] = []
        self._flags: list[Setting] = []
        if isinstance(settings, Config):
            self._given += (Setting(*each, "Config") for each in non_defaults(settings))
            return
        for layer in settings if isinstance(settings, list) else [settings or {}]:
            is_flag = isinstance(layer, CommandLineLayer) and layer.is_flag
            (self._flags if is_flag else self._given).extend(self._read(layer))

    def current(self, without: Sequence[str] = ()) -> "SettingsInForce":
        """Returns the settings as they are now, or as they would be with some of them unset."""
        log, own = self._log, f"{self._log.root}/{SETTINGS_FILE}"
        stored = {} if self._whole else _parse_once(log.files.read(own) or b"", own)
        settings = SettingsInForce(
            log.root,
            _latest(Setting(*each, SETTINGS_FILE) for each in entries(stored)),
            unset_in((log.latest() or State()).settings, without),
            [self._anchored(each) for each in unset_in(self._given, without)],
            self._flags,
            self._whole,
        )
        single_writer = settings.config.store.single_writer
        log.files = open_filesystem(self._spark, log.root, single_writer=single_writer)
        return settings

    def forget(self, names: Sequence[str]) -> None:
        """Drops given settings, which the next command would otherwise store again."""
        self._given = list(unset_in(self._given, names))

    def _read(self, layer: Layer) -> Iterator[Setting]:
        is_option = isinstance(layer, CommandLineLayer)
        values = layer.values if isinstance(layer, CommandLineLayer) else layer
        source = layer.option if isinstance(layer, CommandLineLayer) else "Python"
        if not isinstance(values, Mapping):
            path = locate(values)
            files = open_filesystem(self._spark, path)
            found = files.stat(path)
            if found is None or found.is_folder:
                raise InputError(f"no such settings file: {values}")
            source = f"{source} {path}" if is_option else path
            values = _parse_once(files.read(path) or b"", str(values))
        return (Setting(*each, source) for each in entries(values))

    def _anchored(self, setting: Setting) -> Setting:
        """Names a local file so that it is found from any working folder, and in a moved crawl.

        A shipped file keeps its name, since each submission has it in another working folder.
        """
        given, root = setting.value, self._log.root
        if name_of(setting.path) not in FILE_SETTINGS or not isinstance(given, str):
            return setting
        if not is_local(given) or given.startswith(("file:", "~")):
            return setting
        if self._spark and given.removeprefix("./").partition("/")[0] in shipped_names(self._spark):
            return setting
        for file in filter(os.path.isfile, (self._working_folder / given, Path(root, given))):
            if (folder := file.parent.resolve()).is_relative_to(root):
                inner = folder.relative_to(root) / file.name
                return replace(setting, value=str(inner), in_folder=True)
            return replace(setting, value=str(file))
        return setting


@dataclass
class SettingsInForce:
    """Combines the settings of one command, and says what its first commit remembers."""

    root: str
    file: Sequence[Setting]
    remembered: Sequence[Setting]
    given: Sequence[Setting]
    flags: Sequence[Setting] = ()  # given for this command alone
    whole: Config | None = None  # a `Config` from the caller, which is used as it is

    def __post_init__(self) -> None:
        self.announced = False
        self._overruled = [
            each for each in self.remembered if each.overrode != self._file_hash(each.path)
        ]
        kept = (each for each in self.remembered if each not in self._overruled)
        self._winners = _latest(
            (*(() if self.whole else (*self.file, *kept)), *self.given, *self.flags)
        )
        try:
            self.config = self.whole or build_config(
                {each.path: self.value_of(each) for each in self._winners}
            )
            self.fields = field_columns(self.config.fields)
        except InputError as error:
            raise self.explained(error) from None
        self._storable = [self._for_storing(each) for each in _latest(self.given)]

    def value_of(self, setting: Setting) -> Any:
        value = typed(setting.path, setting.value)
        return f"{self.root}/{value}" if setting.in_folder else value

    def is_remembered(self, setting: Setting) -> bool:
        return any(setting is each for each in self.remembered)

    def listed(self) -> list[Setting]:
        """Returns the settings that are not at their defaults, or that hide one of `crawl.toml`."""
        return [
            each
            for each in self._winners
            if self.value_of(each) != default_of(each.path)
            or (each not in self.file and self._file_hash(each.path))
        ]

    def remember(self, state: State) -> State:
        """Adds the given settings to a commit, and drops those that `crawl.toml` has overruled."""
        self.announce()
        kept = (each for each in state.settings if each not in self._overruled)
        merged = _latest((*kept, *self._storable))
        emptied = {each.path for each in merged if each.value is None}
        # A secret that `crawl.toml` holds too will not be lacking.
        own = {each.path: each.value for each in self.file}
        in_file = {each.path for each in _latest(self.given) if each.value == own.get(each.path)}
        spare = {path for path in in_file if path[:2] not in emptied}
        needed = (each for each in merged if not (each.is_masked and each.path in spare))
        return replace(state, settings=tuple(needed), fields=self.fields)

    def announce(self) -> None:
        """Says once which remembered settings are in use."""
        if self.announced:
            return
        self.announced = True
        if names := sorted(
            {name_of(each.path) for each in self.listed() if self.is_remembered(each)}
        ):
            logger.info(f"Using remembered settings: {', '.join(names)} (`config` shows them)")

    def require_secrets(self) -> None:
        """Raises `InputError` if a remembered setting lacks its secret, which was not stored."""
        if lacking := [".".join(each.path) for each in self._winners if each.is_masked]:
            raise InputError(
                f"{', '.join(lacking)}: an earlier command was given a secret here, and no secret "
                "is stored. Give the setting again, with the secret as ${NAME} to have it "
                f"remembered; or run `config CRAWL --unset {lacking[0]}`"
            )

    def explained(self, error: InputError) -> InputError:
        """Returns the error, with how to unset a remembered setting that it names."""
        names = (name_of(each.path) for each in self._winners if self.is_remembered(each))
        name = next((name for name in names if name in str(error)), None)
        if name is None or "--unset" in str(error):
            return error
        return InputError(
            f"{error}. {name} is remembered: `config CRAWL --unset {name}` forgets it"
        )

    def _for_storing(self, setting: Setting) -> Setting:
        value = typed(setting.path, setting.value)
        shown, overrode = masked(setting.path, value), self._file_hash(setting.path)
        return replace(setting, value=shown, is_masked=shown != value, overrode=overrode)

    def _file_hash(self, path: SettingPath) -> str:
        """Returns a hash of what `crawl.toml` says of a setting, or "" if it says nothing."""
        said = sorted((it.path, it.value) for it in self.file if it.path[: len(path)] == path)
        return _slow_hash(json.dumps(said, default=str)) if said else ""


def unset_in(settings: Sequence[Setting], names: Sequence[str]) -> tuple[Setting, ...]:
    """Returns the settings that lie under none of these dotted names."""
    return tuple(each for each in settings if not any(is_under(each.path, name) for name in names))


def _latest(settings: Iterable[Setting]) -> list[Setting]:
    """Returns the settings that no later one replaces."""
    return list(overlay((each.path, each) for each in settings).values())


@lru_cache
def _slow_hash(text: str) -> str:
    """Returns a hash that is short and slow, so that it gives away no password in the text."""
    return hashlib.scrypt(text.encode(), salt=b"sparkcrawl", n=2**12, r=8, p=1, dklen=4).hex()
