"""The manual's snippets and notebooks run, and the public names have examples."""

import inspect
import os
import re
import shlex
import socket
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

import bayes_w2v as bw
from bayes_w2v import cli
from bayes_w2v.common.isolation import seeded

ROOT = Path(__file__).parents[1]
BRIEF = {"steps": 5, "draws": 100}  # the snippets must run, and other tests judge the answers


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


PAGES = [path.relative_to(ROOT).as_posix() for path in sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [page for page in ["README.md", *PAGES] if blocks(page)]


@pytest.fixture(scope="module")
def addresses():
    """The addresses with only about a hundred of their words, among them all that snippets name."""
    table = bw.datasets.state_of_the_union()
    texts = [bw.tokenize(text) for text in table["text"]]
    ranked = [word for word, _ in Counter(w for text in texts for w in text).most_common(300)]
    named = re.findall(r'"(\w+)"', "".join(block for page in PAGES for block in blocks(page)))
    kept = {*ranked[260:], *named, "united", "states"}
    return table.assign(text=[" ".join(w for w in text if w in kept) for text in texts])


@pytest.fixture
def desk(addresses, tmp_path, monkeypatch):
    """A folder with the files that snippets name, and a package that fits briefly."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bw.datasets, "state_of_the_union", addresses.copy)
    fit = bw.fit
    monkeypatch.setattr(bw, "fit", lambda *a, **options: fit(*a, **options | BRIEF))
    for name in "sensitivity", "check_calibration":
        monkeypatch.setattr(bw, name, partial(getattr(bw, name), calibrate=False, **BRIEF))

    Path("novels").mkdir()
    for number, text in enumerate(addresses["text"][::4]):
        Path("novels", f"{number}.txt").write_text(text)
    Path("held_out.txt").write_text("\n".join(addresses["text"][1::8]))
    addresses.rename(columns={"text": "body", "president": "speaker"}).to_csv("speeches.csv")
    Path("wordsim.tsv").write_text("army\tnavy\t9\narmy\ttaxes\t1\nland\tsea\t5\n")
    Path("questions.txt").write_text("land army sea navy\n")
    words = sorted(set(addresses["text"].iloc[-1].split()))
    vectors = pd.DataFrame(np.random.default_rng(0).normal(size=(len(words), 25)), words)
    vectors.to_csv("glove.txt", sep=" ", header=False)


@pytest.fixture(scope="module")
def from_the_tutorial(addresses):
    """The names that a guide may use without making them."""
    corpus, rng = bw.Corpus(addresses, text="text"), np.random.default_rng(0)
    baskets = np.repeat(np.arange(300), 4)
    products = rng.choice(["buns", "sausages", *"abcdefghijklmnopqr"], len(baskets))
    purchases = {"basket": baskets, "household": baskets % 50, "product": products, "quantity": 1}
    return {
        "bw": bw,
        "table": addresses,
        "corpus": corpus,
        "fit": bw.fit(bw.SkipGram(25), corpus, **BRIEF),
        "purchases": pd.DataFrame(purchases),
    }


@pytest.mark.usefixtures("desk")
@pytest.mark.parametrize("page", PAGES)
def test_a_pages_snippets_run_in_order(page, from_the_tutorial):
    stands_alone = page in ("README.md", "docs/tutorial.md") or "howto" in page
    names = {} if stands_alone else dict(from_the_tutorial)
    with seeded(0):
        for block in blocks(page):
            if "dask" not in block and "torchrun" not in block:  # each has its own test
                exec(compile(block, page, "exec"), names)


@pytest.mark.usefixtures("desk")
def test_the_commands_run():
    for line in blocks("docs/results.md", "sh")[0].splitlines():
        assert cli.main(shlex.split(line)[1:]) == 0, line


@pytest.mark.usefixtures("desk")
@pytest.mark.filterwarnings("ignore")
def test_the_dask_snippet_runs(monkeypatch):
    from dask import distributed

    local = partial(distributed.Client, host="127.0.0.1", dashboard_address=None)
    monkeypatch.setattr(distributed, "Client", local)
    block = next(block for block in blocks("docs/scaling.md") if "dask" in block)
    exec(block, names := {"bw": bw, "__name__": "__main__"})
    assert "army" in names["counts"].words


@pytest.mark.usefixtures("desk")
def test_the_snippet_for_ranks_runs_as_one_rank():
    block = next(block for block in blocks("docs/scaling.md") if "torchrun" in block)
    brief = "import functools, bayes_w2v as bw; bw.fit = functools.partial(bw.fit, steps=2)\n"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    rank = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    rank |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    subprocess.run([sys.executable, "-c", brief + block], env=os.environ | rank, check=True)


@pytest.mark.notebook
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs_without_warnings_and_leaves_no_files(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    assert list(tmp_path.iterdir()) == []
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [
        output
        for output in outputs
        if output.get("name") == "stderr" and "compiling" not in output["text"]
    ]


@pytest.mark.notebook
def test_a_notebook_without_widgets_gets_no_warning():
    code = "import sys; sys.modules['ipywidgets'] = None; import bayes_w2v as bw; _ = bw.fit"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    assert nbclient.execute(notebook).cells[0].outputs == []


def test_the_citation_and_the_changelog_name_this_version():
    assert f"\nversion: {bw.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"\n## {bw.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_every_public_name_has_an_example(post, point, changing, corpus):
    public = [getattr(bw, name) for name in bw.__all__ if not inspect.ismodule(getattr(bw, name))]
    public += [getattr(bw.priors, name) for name in bw.priors.__all__]
    public += [*bw.energies.BUILT_IN.values(), bw.energies.Bilinear, bw.datasets.state_of_the_union]
    for result in changing, post.plot, bw.compare({"map": point}, corpus):
        methods = inspect.getmembers(type(result), inspect.isfunction)
        public += [method for name, method in methods if not name.startswith("_")]
    assert [thing for thing in public if ">>>" not in (thing.__doc__ or "")] == []
