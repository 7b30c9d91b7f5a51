"""Sphinx's settings for ``make site``.

The source folder is the repository, so that one relative link works both here and in a checkout.
"""

import re
from pathlib import Path

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

from bayes_w2v import __version__

# The sidebar. It stands here, and not in the README, which must stay plain Markdown.
CONTENTS = {
    "Start": "docs/tutorial",
    "How to": """docs/howto/bias docs/howto/time docs/howto/covariates docs/howto/small-corpus
        docs/howto/prior docs/howto/gensim docs/howto/context""",
    "Guides": """docs/corpora docs/models docs/subwords docs/embeddings docs/fitting docs/results
        docs/intervals docs/change docs/scaling""",
    "Evidence": "docs/methods docs/measurements docs/performance",
    "Notebooks": "notebooks/*",
    "Reference": "docs/reference/index docs/development CHANGELOG",
}

project, release = "bayes_w2v", __version__
author = copyright = "The bayes_w2v developers"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs", "docs/**", "notebooks", "notebooks/*"]
exclude_patterns = [".*", "**/.*", "build"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
myst_update_mathjax = False
nb_execution_mode = "off"  # the notebooks store their outputs, and `make notebooks` tests them
nb_merge_streams = True

add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # most name private aliases, and each docstring says what it takes
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_math_renderer = "mathml"
html_copy_source = html_show_sphinx = False
copybutton_exclude = ".linenos, .gp, .go"


def write_mathml(writer, node):
    """Browsers draw MathML themselves, so equations need no script and no network."""
    is_block = isinstance(node, nodes.math_block)
    mathml = tex2mathml(node.astext(), as_block=is_block)
    writer.body.append(f'<div class="equation">{mathml}</div>' if is_block else mathml)
    raise nodes.SkipNode


def keep_bars(app, kind, name, entry, options, lines):
    """In a docstring's prose, |u - v| is a length, and not one of reST's substitutions."""
    lines[:] = [re.sub(r"(?<= )\|(?=\w[\w -]*\|)", r"\|", line) for line in lines]


def add_contents(app, page, source):
    if page == root_doc:
        for caption, pages in CONTENTS.items():
            options = [":hidden:", ":glob:", f":caption: {caption}"]
            source[0] += "\n".join(["\n```{toctree}", *options, "", *pages.split(), "```\n"])


def add_front_page(app, error):
    """A web server looks for index.html."""
    if error is None:
        redirect = f'<!doctype html><meta http-equiv="refresh" content="0; url={root_doc}.html">'
        Path(app.outdir, "index.html").write_text(redirect)


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("autodoc-process-docstring", keep_bars)
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_front_page)
