import pytest

from tests.support.markdown import main_text


@pytest.mark.parametrize(
    "source",
    [
        "<pre><div><div class=gutter><div class=ln>1</div></div><div>if a:</div></div>"
        "<div><div class=gutter><div class=ln>2</div></div><div>  b</div></div></pre>",
        "<pre><table><tr><td class=hljs-ln-numbers>1<td>if a:<tr><td class=hljs-ln-numbers>2"
        "<td>  b</table></pre>",
        "<code style='white-space: pre'>if a:\n  b</code>",
        "<div class=fragment><div class=line><span class=lineno> 1</span>if a:</div>\n"
        "<div class=line><span class=lineno> 2</span>  b</div></div>",
        "<div class=code-block>\nif a:\n  b\n</div>",
        "<div class=code>if a:<br>&nbsp;&nbsp;b</div>",
        "<div style='font-family: monospace; white-space: pre'>"
        "<div>if a:</div><div>  b</div></div>",
        "<table><tr><td class=crayon-nums><div>1</div><div>2</div><td class=crayon-code>"
        "<div>if a:</div>\n<div>&nbsp;&nbsp;b</div></table>",
        "<table><tr><td class=blob-num data-line-number=1><td class=blob-code>if a:"
        "<tr><td class=blob-num data-line-number=2><td class=blob-code>  b</table>",
    ],
)
def test_code_is_a_block_however_it_is_laid_out(source):
    assert main_text(source) == "```\nif a:\n  b\n```"


@pytest.mark.parametrize(
    "source",
    [
        "<div class=promo-code>SPRING</div>",
        "<div class=code><p>SPRING</p></div>",
        "<table><tr><td class=number>1<td class=name>SPRING</table>",
    ],
)
def test_other_text_is_no_code(source):
    assert "SPRING" in main_text(source) and "```" not in main_text(source)


@pytest.mark.parametrize(
    "lines",
    [
        "<span class='line diff remove'>a</span>\n<span class='line diff add'>b</span>",
        "<span class='line diff remove'>-a</span>\n<span class='line diff add'>+b</span>",
        "<div class='ec-line del'><div>a</div></div><div class='ec-line ins'><div>b</div></div>",
        "<span class=code-block-diff-remove-line>a<br></span><span class=diff-added>b<br></span>",
        "<del>a</del>\n<ins>b</ins>",
    ],
)
def test_a_changed_line_has_its_sign(lines):
    assert main_text(f"<pre>{lines}</pre>") == "```\n-a\n+b\n```"


@pytest.mark.parametrize(
    ("source", "language"),
    [
        ("<pre class=mermaid>a</pre>", "mermaid"),
        ("<div class=mermaid>a</div>", "mermaid"),
        ("<pre data-language=py>a</pre>", "py"),
        ("<pre class='sourceCode r'>a</pre>", "r"),
        ("<pre class='brush: js;'>a</pre>", "js"),
        (
            "<div class=language-sh><button></button><span class=lang>sh</span><pre>a</pre></div>",
            "sh",
        ),
        (
            "<div><div><span>JS</span><button>Copy</button></div><pre data-lang=js>a</pre></div>",
            "js",
        ),
    ],
)
def test_the_language_is_named_on_the_fence_alone(source, language):
    assert main_text(source) == f"```{language}\na\n```"


def test_lines_that_only_a_style_sheet_breaks_are_lines():
    source = "<pre><span class=line>a</span><span class='line added'>b</span></pre>"
    assert main_text(source, "plain") == "a\n+b"
