"""The manual's commands and programs, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.running import TWOLOCUS, environment, free_port
from tests.service.test_artifacts import AWKWARD
from twolocus.engine.registry import ANALYSES

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def shell(command, folder, **settings):
    env = environment(**settings) | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    ended = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return " ".join(ended.stdout.split())


def test_the_tutorials_print_what_they_promise(service, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for command, promised in zip(
        *(blocks("docs/tutorials.md", language) for language in ("sh", "text")), strict=True
    ):
        assert " ".join(promised.split()) in shell(command, tmp_path, url=service.url)
    assert all(
        (tmp_path / name).exists()
        for name in ("scan.html", "mechanism.html", "cyp2d6/clusters.svg", "pooled.html", "sample-size.html")
    )


def test_the_readme_s_call_gives_its_answer(service):
    [command] = [block for block in blocks("README.md", "sh") if block.startswith("curl")]
    quoted = " ".join(re.findall(r"^> (.*)", (ROOT / "README.md").read_text(), re.MULTILINE))
    assert len(quoted) > 100
    assert quoted in shell(command.replace("localhost:8000", service.url), ROOT)


def test_the_demo_starts_a_service_of_its_own(tmp_path):
    output = shell(f"{' '.join(TWOLOCUS)} demo", tmp_path, url=f"http://127.0.0.1:{free_port()}")
    assert "CAM3(a2/b1)" in output
    assert "D5M357" in (tmp_path / "listeria-report.html").read_text()


def test_the_python_page_prints_what_it_promises(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/python.md").read_text(), {}
    examples = re.findall(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", page, re.DOTALL)
    for program, promised in examples:
        exec(program, names)
        assert " ".join(promised.split()) in " ".join(capsys.readouterr().out.split())
    assert all(f"tl.{analysis.name}(" in page for analysis in ANALYSES)
    assert any(promised for _, promised in examples)


def test_a_report_and_the_api_s_docs_work_in_a_browser_with_no_network(service, tmp_path):
    job = service.client.finish(service.client.submit("genotype-clusterings", AWKWARD))
    (report := tmp_path / "report.html").write_bytes(
        service.client.get(f"/v1/jobs/{job['id']}/artifacts/report.html").content
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert "<script>alert(1)</script>" in page.inner_text("h1")
        assert {"<b>", "$x^$", "=1+1"} <= set(page.locator("td").all_inner_texts())
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.pdf().startswith(b"%PDF")

        page.goto(f"{service.url}/docs")
        operation = page.locator("#operations-analyses-create_penetrance_fit")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Execute").click()
        assert operation.locator(".live-responses-table tbody .response-col_status").inner_text() == "202"
    assert all(url.startswith(("file:", "data:", "blob:", service.url)) for url in requests)
