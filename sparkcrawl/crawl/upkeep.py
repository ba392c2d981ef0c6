"""Compaction and vacuum."""

from datetime import UTC, datetime

from pyspark.sql import functions as F

from sparkcrawl.crawl import Summary
from sparkcrawl.crawl.context import Context, logger
from sparkcrawl.stages.sql import instant
from sparkcrawl.store.compaction import due_for_merging
from sparkcrawl.store.layout import LAYOUTS
from sparkcrawl.store.purge import purge
from sparkcrawl.store.vacuum import remove_old


def compact(context: Context, *, fully: bool = False) -> Summary:
    """Merges the parts that have piled up; or, `fully`, every keyed table into its base."""
    with context.draft() as draft:
        due = due_for_merging(draft.state)
        if fully:
            tables = draft.state.tables.items()
            due |= {name: t.parts for name, t in tables if LAYOUTS[name].key and len(t.parts) > 1}
        for name, parts in due.items():
            logger.info(f"compact {name}")
            draft.merge(name, parts)
        summary = {"merged": {name: len(parts) for name, parts in due.items()}}
        return context.commit(draft, "compact", summary) if due else summary


def vacuum(context: Context, keep_versions: float, keep_content: float | None) -> Summary:
    """Expired bodies leave the table now, and the disk once no kept version names them."""
    if keep_content is not None:
        with context.draft() as draft:
            before = draft.state.parts_of("content")
            real_now = datetime.now(UTC)
            expired = f"fetched_at <= {instant(real_now, -keep_content)}"
            waiting = [each.number for each in draft.state.segments if each.waits_for("parse")]
            unwanted = F.expr(expired) & ~F.col("segment").isin(waiting)
            purge(draft, "content", unwanted)
            if draft.state.parts_of("content") != before:
                context.commit(draft, "expire content", {"keep_content": keep_content})
    return dict(remove_old(context.writer, keep_versions))
