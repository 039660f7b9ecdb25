import subprocess
import sys
from pathlib import Path

from tests.running import running_service

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_gets_a_500_or_a_reply_outside_its_schema(tmp_path):
    with running_service(max_unfinished_jobs=20) as service:
        # Without the wait parameter, which would hold each reply for up to a minute.
        (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0\n')
        options = [
            "--checks",
            CHECKS,
            "--max-examples",
            "25",
            "--seed",
            "1",
            "--suppress-health-check",
            "all",
        ]
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{service.url}/openapi.json",
            *options,
        ]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout[-8000:]
        assert "engine_error" not in service.client.get("/v1/jobs?status=failed").text
