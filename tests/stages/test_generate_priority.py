import pytest

from sparkcrawl.config import Generate
from sparkcrawl.stages.generate import priority

URLS = """SELECT *, 'a.test' host, value * 100 host_harmonic, value host_pagerank,
        0.5 - value page_pagerank
    FROM VALUES ('scored', 9F, 0.01D), ('ranked', 1F, 0.4D), ('new', 2F, NULL),
        ('zero, low', 0F, 0.02D), ('zero, high', 0F, 0.3D), ('negative', -1F, 0.49D)
    AS urls(name, score, value)"""


@pytest.mark.parametrize(
    ("weight", "by", "first"),
    [
        (0, "host_harmonic", ["scored", "new", "ranked", "zero, low", "zero, high"]),
        (0.1, "host_harmonic", ["scored", "new", "ranked", "zero, high", "zero, low"]),
        (0.5, "host_harmonic", ["ranked", "scored", "new", "zero, high", "zero, low"]),
        (1, "host_pagerank", ["ranked", "zero, high", "new", "zero, low", "scored"]),
        (1, "page_pagerank", ["scored", "zero, low", "zero, high", "ranked", "new"]),
    ],
)
def test_the_weight_moves_the_order_from_score_to_rank(spark, weight, by, first):
    blended = priority(Generate(rank_weight=weight, rank_by=by), hosts=10, urls=100)
    rows = spark.sql(URLS).selectExpr("name", f"{blended} priority").collect()
    assert [row.name for row in sorted(rows, key=lambda row: -row.priority)] == [*first, "negative"]
