"""The built package works outside the checkout, from a folder that cannot be written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
PROGRAM = EXAMPLE + 'print(bw.__file__, fit.similarity("army", "navy").low > 0.3, sep="\\n")'


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", *map(str, arguments), "-q", "--no-deps"], check=True
    )


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_readmes_example(source, tmp_path):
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
    assert printed.splitlines()[-2:] == [str(target / "bayes_w2v" / "__init__.py"), "True"]
