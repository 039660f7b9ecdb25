import subprocess
import sys
from pathlib import Path

from tests.running import Service
from twolocus.engine.penetrance.request import LISTERIA

ROOT = Path(__file__).parents[2]


def test_a_wheel_built_from_the_sdist_serves_outside_the_checkout(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    [wheel], programs = tmp_path.glob("*.whl"), tmp_path / "venv" / "bin"
    subprocess.run([programs / "pip", "install", "-q", "-c", ROOT / "constraints.txt", wheel], check=True)
    monkeypatch.chdir(tmp_path)
    with Service(tmp_path, command=[programs / "twolocus"], cache_dir=tmp_path / "cache") as service:
        result = service.client.analyse("penetrance-fits", LISTERIA | {"replicates": 0})
        assert result["models"][0]["name"] == "CAM3(a2/b1)"
