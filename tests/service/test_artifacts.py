import csv
import io
import json
import subprocess
from xml.etree import ElementTree

import openpyxl
import pytest

from tests.running import TWOLOCUS, environment, free_port
from twolocus.engine.penetrance.request import LISTERIA
from twolocus.engine.reports.spreadsheets import as_csv_text

LABELS = ["=1+1", "4/5", "<b>", "$x^$", "_*1"]
AWKWARD = {
    "samples": [
        {"a": label, "value": 3 * (n > 1) + i / 10} for n, label in enumerate(LABELS) for i in range(6)
    ],
    "a": {"name": "<script>alert(1)</script>\x1b[2J"},
    "replicates": 99,
}


@pytest.mark.parametrize(
    "label",
    ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "4/5", "1-2", "1E5", "007", "MARCH1", "1-Mar", "TRUE"],
)
def test_a_label_that_a_spreadsheet_would_change_is_marked_as_text(label):
    assert as_csv_text(label) == "'" + label


@pytest.mark.parametrize("label", ["0", "12", "*1/*4", "A/G", "rs123", "s01", "IAM(a2/b1)", "E", ""])
def test_other_labels_are_left_alone(label):
    assert as_csv_text(label) == label


def test_labels_stay_text_in_every_artifact(client):
    job = client.finish(client.submit("genotype-clusterings", AWKWARD))
    replies = {artifact["name"]: client.get(artifact["url"]) for artifact in job["artifacts"]}
    assert all(
        replies[a["name"]].headers["content-type"].startswith(a["media_type"]) for a in job["artifacts"]
    )
    cells = [
        row[0] for row in openpyxl.load_workbook(io.BytesIO(replies["tables.xlsx"].content))["genotypes"].rows
    ]
    assert {(cell.value, cell.data_type) for cell in cells[1:]} == {(label, "s") for label in LABELS}
    names = {row["name"] for row in csv.DictReader(io.StringIO(replies["genotypes.csv"].text))}
    assert names == {"'=1+1", "'4/5", *LABELS[2:]}
    assert ElementTree.fromstring(replies["clusters.svg"].content).tag.endswith("svg")
    assert replies["clusters.png"].content.startswith(b"\x89PNG")
    report = replies["report.html"].text
    assert (
        "<script" in report,
        "<b>" in report,
        "&lt;b&gt;" in report,
        "\x1b" in replies["summary.txt"].text,
    ) == (False, False, True, False)
    assert client.get(f"/v1/jobs/{job['id']}/artifacts/nothing.svg").status_code == 404


def test_the_command_line_suits_scripts(service, tmp_path):
    def run(*arguments, url=service.url):
        ended = subprocess.run(
            [*TWOLOCUS, *arguments], env=environment(url=url), capture_output=True, text=True, cwd=tmp_path
        )
        return ended.returncode, ended.stdout, ended.stderr

    (tmp_path / "long.json").write_text(json.dumps(LISTERIA | {"replicates": 10**6}))
    (tmp_path / "wrong.json").write_text(json.dumps(LISTERIA | {"models": ["x"]}))
    job_id = run("run", "penetrance-fits", "long.json", "--no-wait")[1].strip()
    assert service.client.get(f"/v1/jobs/{job_id}/artifacts/report.html").status_code == 409
    assert json.loads(run("jobs", "cancel", job_id, "--json")[1])["status"] == "cancelled"
    assert run("jobs", "list", "--status", "cancelled")[1].startswith(job_id)
    assert run("jobs", "show", job_id)[0] == 1
    code, output, message = run("run", "penetrance-fits", "wrong.json", "--json")
    assert (code, json.loads(output)["status"], "/models/0" in message) == (3, 422, True)
    assert run("jobs", "list", url=f"http://127.0.0.1:{free_port()}")[0] == 4
