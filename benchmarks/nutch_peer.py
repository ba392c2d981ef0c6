"""Apache Nutch as the benchmark's peer: its input files, and the commands that run it."""

import os
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

import pyspark

from sparkcrawl.bridges.nutch import crawldatum, seqfile
from tests.support.installs import installed, maven_jars, run

VERSION = "1.22"

_FETCH_SUCCESS, _SIGNATURE, _LINKED = 0x21, 0x41, 0x43
_DUE = 1_700_000_000_000
_DATUM = struct.Struct(">BBqbifqB")

_TUNING = {
    "mapreduce.job.maps": 2,
    "mapreduce.job.reduces": 2,
    "mapreduce.local.map.tasks.maximum": 2,
    "mapreduce.local.reduce.tasks.maximum": 2,
    "mapreduce.task.io.sort.mb": 512,
    "mapreduce.reduce.shuffle.input.buffer.percent": 0.3,  # two reduces share the one heap
    "mapreduce.client.completion.pollinterval": 200,
    "plugin.includes": "scoring-opic",
}

# Maven's jar has no plugins. This one does what scoring-opic does in generate and updatedb.
_SCORING = """
import java.util.List;
import org.apache.hadoop.io.Text;
import org.apache.nutch.crawl.CrawlDatum;

public class Scoring extends org.apache.nutch.scoring.AbstractScoringFilter {
  public float generatorSortValue(Text url, CrawlDatum page, float sort) {
    return page.getScore() * sort;
  }
  public void updateDbScore(Text url, CrawlDatum old, CrawlDatum page, List<CrawlDatum> links) {
    float score = old == null ? 0 : old.getScore();
    for (CrawlDatum link : links) score += link.getScore();
    page.setScore(score);
  }
}"""
_PLUGIN = """<plugin id="scoring-opic" name="scoring" version="1" provider-name="sparkcrawl">
  <runtime><library name="classes/"><export name="*"/></library></runtime>
  <extension-point id="org.apache.nutch.scoring.ScoringFilter" name="scoring"/>
  <extension-point id="org.apache.nutch.net.URLFilter" name="filters"/>
  <extension-point id="org.apache.nutch.net.URLNormalizer" name="normalisers"/>
  <extension id="scoring" name="scoring" point="org.apache.nutch.scoring.ScoringFilter">
    <implementation id="Scoring" class="Scoring"/>
  </extension>
</plugin>"""
_LOGGING = """rootLogger.level = warn
rootLogger.appenderRef.out.ref = out
appender.out.type = Console
appender.out.name = out
appender.out.target = SYSTEM_ERR
"""


def write_segment(folder: Path, fetched: Iterable[str], links: Iterable[str]) -> None:
    """What fetch and parse would leave for updatedb: `links` holds each link's target."""
    urls = sorted(fetched)
    success, linked = _datum(_FETCH_SUCCESS, 1), _datum(_LINKED, 0.1)
    _write_map_file(folder / "crawl_fetch/part-r-00000", ((each, success) for each in urls))
    signed = ((u, _datum(_SIGNATURE, 0, zlib.crc32(u.encode()).to_bytes(16))) for u in urls)
    write_file(folder / "crawl_parse/part-r-00000", signed)
    write_file(folder / "crawl_parse/part-r-00001", ((target, linked) for target in links))


def _datum(status: int, score: float, signature: bytes = b"") -> bytes:
    return _DATUM.pack(7, status, _DUE, 0, 2_592_000, score, 0, len(signature)) + signature + b"\0"


def write_file(
    path: Path, records: Iterable[tuple[str, bytes]], value_class: str = crawldatum.CLASS
) -> seqfile.SequenceFileWriter:
    """Gives the file's index."""
    data = seqfile.SequenceFileWriter(value_class)
    index = seqfile.SequenceFileWriter("org.apache.hadoop.io.LongWritable")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for number, (key, value) in enumerate(records):
            if number % 128 == 0:
                index.append(key, seqfile.LONG.pack(data.position))
                file.write(data.take())
            data.append(key, value)
        file.write(data.finish())
    return index


def _write_map_file(folder: Path, records: Iterable[tuple[str, bytes]]) -> None:
    index = write_file(folder / "data", records)
    (folder / "index").write_bytes(index.finish())


def classpath() -> str:
    """That of the release in NUTCH_HOME, or else Maven's jar on the Hadoop in pyspark."""
    if home := os.environ.get("NUTCH_HOME"):
        return f"{home}/conf:{home}:{home}/lib/*"
    nutch = maven_jars(
        "nutch", f"org.apache.nutch:nutch:{VERSION}", "org.apache.commons:commons-jexl3:3.6.0"
    )
    spark = Path(pyspark.__file__).parent / "jars"
    wanted = ("hadoop-client-", "commons-", "log4j-", "slf4j-api", "jackson-", "snappy-")
    borrowed = sorted(str(jar) for jar in spark.iterdir() if jar.name.startswith(wanted))
    jars = ":".join([*borrowed, f"{nutch}/*"])

    def build(folder: Path) -> None:
        plugin = folder / "plugins/scoring-opic"
        (plugin / "classes").mkdir(parents=True)
        (folder / "log4j2.properties").write_text(_LOGGING)
        (plugin / "plugin.xml").write_text(_PLUGIN)
        (plugin / "Scoring.java").write_text(_SCORING)
        run("javac", "-proc:none", "-cp", jars, "-d", plugin / "classes", plugin / "Scoring.java")

    return f"{installed('nutch-plugins', (_SCORING, _PLUGIN, _LOGGING), build)}:{jars}"


def command(tool: str, work: Path, *arguments: object, **properties: object) -> list[str]:
    """Runs a class under `org.apache.nutch`. Hadoop's temporary files go into `work`."""
    settings = _TUNING | {
        "hadoop.tmp.dir": work / "tmp",
        "mapreduce.cluster.temp.dir": work / "tmp",
    }
    options = [f"-D{name}={value}" for name, value in (settings | properties).items()]
    java = ["java", "-Xmx4g", "-cp", classpath(), f"org.apache.nutch.{tool}"]
    return [*java, *options, *map(str, arguments)]


def inject(work: Path, seeds: Path) -> list[str]:
    return command("crawl.Injector", work, work / "crawldb", seeds, "-noFilter", "-noNormalize")


def updatehostdb(work: Path) -> list[str]:
    """Without a -check flag it resolves no names."""
    databases = ("-hostdb", work / "hostdb", "-crawldb", work / "crawldb")
    return command("hostdb.UpdateHostDb", work, *databases)


def generate(work: Path, top_n: int = 500_000) -> list[str]:
    """Needs the HostDb, by which each host is capped at 8."""
    paths = (work / "crawldb", work / "segments", "-hostdb", work / "hostdb")
    cap = {"generate.max.count.expr": "unfetched + fetched > 20 ? 8.0 : 4.0"}
    return command("crawl.Generator", work, *paths, "-topN", top_n, "-noFilter", "-noNorm", **cap)


def updatedb(work: Path, segment: Path) -> list[str]:
    return command("crawl.CrawlDb", work, work / "crawldb", segment)
