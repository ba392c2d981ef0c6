"""One guide, built into a site by each of four real generators, and what must come back from it.

The generators are installed under .cache/. Their builds make no request.
"""

import re
import shutil
from pathlib import Path
from textwrap import indent

from tests.support.installs import conda_programs, installed, python_environment, run

SOURCES = Path(__file__).parent
PYTHON_PACKAGES = (
    "mkdocs-material==9.8.3",
    "sphinx==9.0.4",
    "myst-parser==5.2.1",
    "sphinx-design==0.8.0",
    "furo==2025.12.19",
)

GUIDE = r"""# Firing the kiln

The kiln takes a whole day to fire, and somebody has to stay beside it for all of that time.

## Installing

{tabs}

The controller then starts by itself whenever the kiln is switched on at the wall.

{warning}

Clay that is still damp must wait on the shelf for another week.

{tip}

## Heat

The chamber is $\frac{3}{4}$ full when $a_1 + b^{n-1}$ pots are in it.

$$
E = \sum_{i=1}^{n} m_i c_i
$$

A load gives off 10<sup>6</sup> joules, and some H<sub>2</sub>O, as it cools.[^cooling]
A firing costs ~~80~~ 65 euros.

## Before you start

- [x] Sweep the shelves
- [ ] Order more glaze

{diff}

```python
def peak(readings):
    return max(readings)
```

| Cone | Degrees | Clay |
| --- | --- | --- |
| 04 | 1060 | Earthenware<br>Terracotta |
| 10 | 1285 | Porcelain |

![A kiln with its door open](kiln.svg)

## Related work

Two older guides describe kilns that burn wood, which behave in quite another way.

[^cooling]: Measured in the winter, with the door shut.
"""
COMMANDS = {"Debian": "apt install kiln", "FreeBSD": "pkg add kiln"}
WARNING = "Never open the door while the lamp is red."
TIP = "Small pots fit between the large ones."
DIFF = "```diff\n-limit = 900\n+limit = 1200\n```"
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'

# What a reader of the Markdown must find. Any faithful spelling will do.
CONSTRUCTS = {
    "tabs": r"Debian\W+(sh\W+)?apt install kiln\W+FreeBSD\W+(sh\W+)?pkg add kiln",
    "warning": rf"(?i)warning\W+{WARNING}",
    "tip": rf"(?i)tip\W+{TIP}",
    "end of a warning": rf"> {WARNING}\n\nClay that",
    "fraction": r"is \W{1,2}\\frac\{3\}\{4\}\W{1,2} full",
    "indices": r"when \W{1,2}a_\{?1\}? ?\+ ?b\^\{n-1\}\W{1,2} pots",
    "equation": r"E ?= ?(\\sum|∑)_\{i=1\}\^\{n\} ?m_\{?i\}? ?c_\{?i",
    "power": r"10(⁶|\^\W?6|<sup>6)",
    "subscript": r"H(₂|_\W?2|<sub>2)",
    "footnote": r"(?s)as it cools\.\W{1,5}(1|cooling).*Measured in the winter",
    "struck text": r"costs (~~80~~ )?65",
    "task list": r"\[x\] Sweep the shelves\n+- \[ \] Order more glaze",
    "diff": r"\n-\s*limit = 900\n\+\s*limit = 1200\n",
    "code": r"```\w*\ndef peak\(readings\):\n    return max\(readings\)\n```",
    "table": r"Cone \| Degrees \| Clay[^\n]*\n[-|: ]+\n\W*04 \| 1060 \|",
    "lines in a cell": r"Earthenware ?(<br>|[;,]) ?Terracotta",
    "picture": r"A kiln with its door open",
    "section": r"## Related work\W*\n\nTwo older guides",
}


def lost_constructs(markdown):
    return [name for name, pattern in CONSTRUCTS.items() if not re.search(pattern, markdown)]


def _guide(**parts):
    return re.sub(r"\{(tabs|warning|tip|diff)\}", lambda it: {"diff": DIFF, **parts}[it[1]], GUIDE)


def _fenced(command, title=""):
    return f"```sh{title}\n{command}\n```"


def _write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def mkdocs(folder):
    tabs = (f'=== "{name}"\n\n{indent(_fenced(it), "    ")}\n' for name, it in COMMANDS.items())
    guide = _guide(
        tabs="\n".join(tabs), warning=f"!!! warning\n\n    {WARNING}", tip=f"??? tip\n\n    {TIP}"
    )
    settings = """
site_name: Pottery
theme: {name: material, font: false, features: [content.code.copy, navigation.footer]}
markdown_extensions:
  - admonition
  - footnotes
  - toc: {permalink: true}
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.details
  - pymdownx.highlight: {linenums: true}
  - pymdownx.superfences
  - pymdownx.tabbed: {alternate_style: true}
  - pymdownx.tasklist: {custom_checkbox: true}
  - pymdownx.tilde
"""
    _write(folder, {"mkdocs.yml": settings, "docs/index.md": guide, "docs/kiln.svg": PICTURE})
    run(_python_programs() / "mkdocs", "build", "--quiet", cwd=folder)
    return folder / "site/index.html"


def sphinx(folder):
    tabs = "".join(f":::{{tab-item}} {name}\n{_fenced(it)}\n:::\n" for name, it in COMMANDS.items())
    guide = _guide(
        tabs=f"::::{{tab-set}}\n{tabs}::::",
        warning=f":::{{warning}}\n{WARNING}\n:::",
        tip=f":::{{tip}}\n{TIP}\n:::",
    )
    settings = """
project, html_theme = "Pottery", "furo"
extensions = ["myst_parser", "sphinx_design"]
myst_enable_extensions = ["colon_fence", "dollarmath", "strikethrough", "tasklist"]
suppress_warnings = ["myst.strikethrough"]
"""
    _write(folder, {"conf.py": settings, "index.md": guide, "kiln.svg": PICTURE})
    run(_python_programs() / "sphinx-build", "--quiet", folder, folder / "site")
    return folder / "site/index.html"


def vitepress(folder):
    tabs = "\n".join(_fenced(it, f" [{name}]") for name, it in COMMANDS.items())
    guide = _guide(
        tabs=f"::: code-group\n{tabs}\n:::",
        warning=f"::: warning\n{WARNING}\n:::",
        tip=f"> [!TIP]\n> {TIP}",
        diff="```python\nlimit = 900 # [!code --]\nlimit = 1200 # [!code ++]\n```",
    )
    settings = """
import { tasklist } from "@mdit/plugin-tasklist";
import footnote from "markdown-it-footnote";
export default {
  title: "Pottery",
  markdown: { math: true, lineNumbers: true, config: (md) => md.use(footnote).use(tasklist) },
};
"""
    _write(folder, {".vitepress/config.mjs": settings, "index.md": guide, "kiln.svg": PICTURE})
    (folder / "node_modules").symlink_to(node_packages() / "node_modules")
    run("node_modules/.bin/vitepress", "build", cwd=folder, capture_output=True)
    return folder / ".vitepress/dist/index.html"


def hugo(folder):
    """Hugo has no theme of its own. These templates write Bootstrap's tabs and GitHub's alerts."""
    tabs = "".join(
        f'{{{{< tab "{name}" >}}}}\n{_fenced(it)}\n{{{{< /tab >}}}}\n'
        for name, it in COMMANDS.items()
    )
    guide = _guide(
        tabs=f"{{{{< tabs >}}}}\n{tabs}{{{{< /tabs >}}}}",
        warning=f"> [!WARNING]\n> {WARNING}",
        tip=f"> [!TIP]\n> {TIP}",
    )
    shutil.copytree(SOURCES / "hugo", folder, dirs_exist_ok=True)
    _write(folder, {"content/_index.md": guide})
    run(conda_programs("hugo", "hugo=0.162.1") / "hugo", "--quiet", "--minify", cwd=folder)
    return folder / "public/index.html"


GENERATORS = {"MkDocs Material": mkdocs, "Sphinx": sphinx, "VitePress": vitepress, "Hugo": hugo}


def _python_programs():
    return python_environment("site-generators", *PYTHON_PACKAGES)


def node_packages():
    """A folder with VitePress, KaTeX and MathJax, and the script that draws formulas."""
    files = [SOURCES / "package.json", SOURCES / "formulas.js"]

    def install(folder):
        folder.mkdir()
        for file in files:
            shutil.copy(file, folder)
        quiet = ("--no-audit", "--no-fund", "--loglevel=error")
        run("npm", "install", "--no-package-lock", "--ignore-scripts", *quiet, cwd=folder)

    return installed("vitepress", [file.read_text() for file in files], install)
