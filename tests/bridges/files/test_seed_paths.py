import pyarrow.parquet as pq

from sparkcrawl import Config
from sparkcrawl.bridges.files.seeds import write_seeds
from sparkcrawl.web.urls.policy import UrlPolicy


def test_seeds_keep_their_order_and_scores_across_many_files(tmp_path):
    listed, written, expected = tmp_path / "seeds", tmp_path / "written", []
    listed.mkdir(), written.mkdir()
    for file in range(10):
        # Earlier files are longer, and so are cleaned later.
        urls = [f"http://a.test/{file}/{n}" for n in range(2000 - 200 * file)]
        (listed / f"{file}.txt").write_text("".join(f"{url}\tscore=2.5e-1\n" for url in urls))
        expected += urls
    intake = write_seeds(None, [str(listed)], None, UrlPolicy(Config().urls), written)
    rows = pq.read_table(written).sort_by("position").to_pydict()
    assert (intake.accepted, rows["url"], set(rows["score"])) == (len(expected), expected, {0.25})
