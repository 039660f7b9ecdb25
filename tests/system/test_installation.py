import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from tests.running import Service
from twolocus.engine.penetrance.request import LISTERIA

ROOT = Path(__file__).parents[2]


def test_an_install_from_the_git_url_serves_outside_the_checkout(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs, url = tmp_path / "venv" / "bin", f"git+{ROOT.as_uri()}"
    subprocess.run([programs / "pip", "install", "-q", "-c", ROOT / "constraints.txt", url], check=True)
    monkeypatch.chdir(tmp_path)
    with Service(tmp_path, command=[programs / "twolocus"], cache_dir=tmp_path / "cache") as service:
        result = service.client.analyse("penetrance-fits", LISTERIA | {"replicates": 0})
        assert result["models"][0]["name"] == "CAM3(a2/b1)"


def test_a_wheel_built_from_the_sdist_holds_every_file_of_the_package(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", ":(glob)*/twolocus/**"]
    sources = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    [wheel] = tmp_path.glob("*.whl")
    with ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if name.startswith("twolocus/")}
    assert packed == {source.partition("/")[2] for source in sources}
