"""Records what a release promises: `python -m tests.releases.record`.

It only adds. A crawl that is on record, or a line of `surface.txt`, stays for good.
"""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path

from sparkcrawl.spark.launch import spark_session
from sparkcrawl.store.schema import PUBLIC_TABLES
from sparkcrawl.store.state import FORMAT_VERSION
from tests.releases import programs, surface
from tests.support import small_web
from tests.support.crawls import START, crawl_of, day
from tests.support.web import Web

HERE = Path(__file__).parent
SURFACE = HERE / "surface.txt"


def contents(crawl):
    """The tables, as they come back from JSON."""
    return json.loads(json.dumps(small_web.tables(crawl)))


def unpacked(spark, folder, version):
    shutil.unpack_archive(HERE / f"format-{version}.zip", folder)
    return crawl_of(spark, Path(folder, "crawl"), settings=programs.FUNCTION, now=day(1))


def _crawl_with_a_round_under_way(spark, path):
    with Web() as web:
        small_web.declare(web)
        crawl = crawl_of(spark, path, web, now=START)
        crawl.crawl(small_web.SEEDS, rounds=small_web.ROUNDS - 1)
        crawl.generate()
        crawl.fetch()
    crawl.block("b.test")
    crawl.vacuum(keep_versions=0)
    return crawl


def _store(crawl, archive):
    root = Path(crawl.path)
    for earlier in sorted(root.glob("_log/*.json"))[:-1]:  # their claims name a machine
        earlier.unlink()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("tables.json", json.dumps(contents(crawl)))
        for file in sorted(filter(Path.is_file, root.rglob("*"))):
            packed.write(file, Path("crawl", file.relative_to(root)))


def _store_outputs(crawl, file):
    """Finishes the stored crawl's open round, and keeps what programs then read from it."""
    crawl.crawl(rounds=1)
    file.write_text(json.dumps(programs.outputs(crawl.path), indent=1) + "\n")


def main():
    with spark_session() as spark, tempfile.TemporaryDirectory() as folder:
        crawl = _crawl_with_a_round_under_way(spark, Path(folder, "crawl"))
        if not (archive := HERE / f"format-{FORMAT_VERSION}.zip").exists():
            _store(crawl, archive)
            copy = unpacked(spark, Path(folder, "copy"), FORMAT_VERSION)
            _store_outputs(copy, archive.with_suffix(".json"))
        promised = SURFACE.read_text().splitlines() if SURFACE.exists() else []
        present = surface.names() | surface.result_keys() | surface.columns(crawl, PUBLIC_TABLES)
        shown = surface.shown_in(surface.user_docs(), present)
        SURFACE.write_text("\n".join(sorted(shown | set(promised))) + "\n")


if __name__ == "__main__":
    main()
