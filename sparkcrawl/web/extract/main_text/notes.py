"""Makes each warning, tip or note a quote that names its kind, so that its end is plain too."""

from sparkcrawl.web.extract.main_text import hints
from sparkcrawl.web.extract.main_text.boxes import Box
from sparkcrawl.web.extract.main_text.inline import END_STRONG, STRONG

_TITLE_SIZE = 40


def quote_notes(box: Box) -> None:
    for child in box.children:
        if child.all_hints & hints.NOTE:
            if child.hints & hints.NOTE and child.size > 1:
                _quote(child)
            quote_notes(child)


def _quote(note: Box) -> None:
    if note.marked:
        line = Box("p", {}, 0, note.text, note.marked, note.size - note.linked)
        note.children, note.text, note.marked = [line], "", ""
    note.tag = "blockquote"
    kind = hints.kind_of_note(note.attributes)
    for child in note.children:
        if child.tag == "table" and len(note.children) == 1:  # it puts an icon beside the text
            child.tag = "div"
        if child.hints & hints.NOTE and hints.kind_of_note(child.attributes) in (kind, None):
            child.hints &= ~hints.NOTE  # a mere wrapper
    opening = "".join(filter(str.isalpha, note.lines()[0].text[:_TITLE_SIZE].lower()))
    if kind and kind not in opening:
        name = "See also" if kind == "seealso" else kind.capitalize()
        title = Box("p", {}, 0, name, f"{STRONG}{name}{END_STRONG}", len(name))
        note.keep([title, *note.children])
