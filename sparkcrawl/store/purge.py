"""Removes rows from the files themselves, where a deletion mark would only hide them."""

from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkcrawl.store.draft import Draft
from sparkcrawl.store.layout import LAYOUTS
from sparkcrawl.store.state import Part, Parts, State


def purge(draft: Draft, name: str, unwanted: Column) -> None:
    """Rewrites each part that holds such rows. In a keyed table they must be chosen by key."""
    draft.size_tasks(0, name)
    rewritten = {}
    for part in _holding(draft, name, draft.state.parts_of(name), unwanted):
        rest = draft.reader.scan(name, (part,)).where(~F.coalesce(unwanted, F.lit(False)))
        rewritten[part.folder] = draft.write(name, rest, part.buckets)
    draft.change(lambda state: _replaced(state, name, rewritten))


def _holding(draft: Draft, name: str, parts: Parts, unwanted: Column) -> list[Part]:
    rows = draft.reader.files(parts, LAYOUTS[name].schema).where(unwanted)
    folders = rows.selectExpr("regexp_replace(input_file_name(), '[^/]*$', '')").distinct()
    found = [row[0] for row in folders.collect()]
    return [part for part in parts if any(path.endswith(f"/{part.folder}/") for path in found)]


def _replaced(state: State, name: str, rewritten: Mapping[str, Parts]) -> State:
    def swap(parts: Parts) -> Parts:
        return tuple(new for part in parts for new in rewritten.get(part.folder, (part,)))

    for segment in state.segments:
        if name in segment.parts:
            parts = {**segment.parts, name: swap(segment.parts[name])}
            state = state.with_segment(replace(segment, parts=parts))
    return state.with_table(name, parts=swap(state.table(name).parts))
