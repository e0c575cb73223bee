"""The package works when it is installed away from the checkout."""

import subprocess
import sys

import pytest

from tests.support.workers import ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_package(source, tmp_path):
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is no git checkout")
    subprocess.run([*pip, "install", "--no-deps", "--no-compile", "--target", site, requirement], check=True)
    script = "import chronograph.cli, chronograph.wire.resources as found; print(found._ROOT); chronograph.cli.main()"
    printed = subprocess.run(
        [sys.executable, "-c", script, "demo"], cwd=site, capture_output=True, text=True, check=True
    )
    assert printed.stdout.startswith(str(site))
    assert "The history of depot/oslo" in printed.stdout
    assert (site / "chronograph/ui/page/index.html").is_file()
