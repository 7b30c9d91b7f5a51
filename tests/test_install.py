"""The built package works outside the checkout, from a folder that cannot be written."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROGRAM = """
import bayes_w2v as bw
corpus = bw.Corpus(["cat dog goat", "rice soup jam"] * 50, subsample=None)
fit = bw.fit(bw.SkipGram(3), corpus, "map", steps=30)
print(bw.__file__, fit.closer("cat", "dog", "rice").value > 0, sep="\\n")
"""


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", *map(str, arguments), "-q", "--no-deps"], check=True
    )


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_fits_and_answers(source, tmp_path):
    target, requirement = tmp_path / "site", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        requirement = next(tmp_path.glob("*.whl"))
    pip("install", requirement, "--target", target, "--no-compile")
    # Permissions do not bind root, so a file also stands wherever a cache folder would go.
    folders = [path for path in target.rglob("*") if path.is_dir()]
    for folder in folders:
        (folder / "__pycache__").touch()
        folder.chmod(0o555)
    nowhere = str(folders[0] / "__pycache__")
    environment = os.environ | {
        "PYTHONPATH": str(target),
        "HOME": nowhere,
        "XDG_CACHE_HOME": nowhere,
    }
    try:
        printed = subprocess.check_output(
            [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, text=True
        )
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert printed.splitlines() == [str(target / "bayes_w2v" / "__init__.py"), "True"]
