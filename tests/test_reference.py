"""Every public name is in the API reference, with its arguments, its result and an example."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import bayes_w2v as bw

PAGES = sorted(Path(__file__).parents[1].glob("docs/reference/*.md"))
DIRECTIVE = re.compile(r"^\.\. auto(?!module)\w+:: ([\w.]+)(\(\))?\n((?: +:.*\n)*)", re.M)


def members(cls, block):
    """The names that autodoc shows under the options in ``block``."""
    options = {
        key: text.replace(",", " ").split() for key, text in re.findall(r":(.+?):(.*)", block)
    }
    names = options.get("members", [])
    if "members" in options and not names:
        every = dir(cls) if "inherited-members" in options else vars(cls)
        names = [name for name in every if not name.startswith("_")]
    shown = {*names, *options.get("special-members", [])} - {*options.get("exclude-members", [])}
    return sorted(shown)


def entries():
    """Each documented object by name, and whether a user calls it.

    A directive that ends in ``()`` hides the constructor of a class that only comes as a result.
    """
    for page in PAGES:
        for path, hidden, options in DIRECTIVE.findall(page.read_text("utf-8")):
            owner, _, name = path.rpartition(".")
            entry = getattr(pkgutil.resolve_name(owner), name)
            yield name, (entry, not hidden)
            for member in members(entry, options):
                found = getattr(entry, member, None)
                if inspect.isfunction(found) or inspect.ismethod(found):
                    yield f"{name}.{member}", (found, True)


ENTRIES = dict(entries())


def described_arguments(docstring):
    sections = re.findall(r"^(?:Args|Attributes):\n((?: +.*\n?)+)", docstring, re.M)
    heads = re.findall(r"^    ([\w*, ]+):", "".join(sections), re.M)
    return set(re.findall(r"\w+", " ".join(heads)))


def test_every_public_name_has_an_entry():
    public = [getattr(bw, name) for name in bw.__all__]
    public += [getattr(bw.priors, name) for name in bw.priors.__all__]
    public += [energy for energy in bw.energies.BUILT_IN.values() if not energy.exponential]
    public += [bw.energies.Bilinear, bw.datasets.state_of_the_union]
    listed = [entry for entry, _ in ENTRIES.values()]
    assert [each for each in public if not inspect.ismodule(each) and each not in listed] == []


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_has_its_arguments_its_result_and_an_example(name):
    entry, is_called = ENTRIES[name]
    docstring = inspect.cleandoc(entry.__doc__ or "")
    assert ">>>" in docstring
    if not is_called or (inspect.isclass(entry) and issubclass(entry, Exception)):
        return
    signature = inspect.signature(entry)
    unnamed = {"self", "args", "kwargs"}  # the last two are those of torch's Module
    assert signature.parameters.keys() - unnamed - described_arguments(docstring) == set()
    if not inspect.isclass(entry) and signature.return_annotation is not None:
        assert "Returns:" in docstring
