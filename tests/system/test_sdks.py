import subprocess
from pathlib import Path

from tests.running import running_service

ROOT = Path(__file__).parents[2]


def test_each_generated_client_uploads_polls_and_reads_a_result_and_an_error():
    subprocess.run([ROOT / "sdks" / "generate"], check=True)
    with running_service(api_keys="lab:example-key", processes=1) as service:
        for language in ("python", "r", "typescript", "java"):
            command = [
                ROOT / "sdks" / "run-example",
                language,
                service.url,
                "example-key",
                ROOT / "examples" / "listeria.csv",
            ]
            ended = subprocess.run(command, capture_output=True, text=True, timeout=600)
            assert ended.stdout.splitlines() == ["IAM(a2/b1) p_a2=0.755", "422 /models/0"], (
                language,
                ended.stderr,
            )
