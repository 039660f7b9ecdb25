import json
import subprocess
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.running import running_service
from tests.system import offline_maven
from tests.system.tour import Tour, relay

ROOT = Path(__file__).parents[2]
SDKS, DRIVERS = ROOT / "sdks", Path(__file__).with_name("drivers")
DOCUMENT = json.loads((ROOT / "openapi" / "openapi.json").read_text())
PROGRAMS = {
    "java": ("Example.java", "Driver.java"),
    "python": ("example.py", "driver.py"),
    "r": ("example.R", "driver.R"),
    "typescript": ("example.ts", "driver.ts"),
}


def run(*command):
    ended = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0, (ended.stdout + ended.stderr)[-5000:]
    return ended.stdout


def faults(language, url, folder):
    example, driver = PROGRAMS[language]
    key = f"key-of-{language}"
    run(SDKS / "compile", language)
    printed = run(SDKS / "run", SDKS / "examples" / example, url, key, ROOT / "examples" / "listeria.csv")
    assert printed.splitlines() == ["IAM(a2/b1) p_a2=0.755", "422 /models/0"]
    folder.mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with (
        relay(url) as (address, replies),
        subprocess.Popen([SDKS / "run", DRIVERS / driver, address, key], **pipes) as process,
    ):
        # The other generator offers only a route's first kind of body.
        return Tour(DOCUMENT, process, replies, folder, sends_records=language == "python").take()


# One test, since the clients share sdks/build and a service, which pytest's workers could not.
def test_each_generated_client_runs_its_example_and_every_operation(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1")
    monkeypatch.setenv("MAVEN_ARGS", f"--offline -Dmaven.repo.local={tmp_path / 'maven'}")
    run(SDKS / "generate")
    [generator] = (SDKS / "build" / "tools").rglob("openapi-generator.jar")
    offline_maven.fill(tmp_path / "maven", SDKS / "build" / "java" / "pom.xml", generator)
    keys = ",".join(f"{language}:key-of-{language}" for language in PROGRAMS)
    with running_service(api_keys=keys, processes=2) as service, ThreadPoolExecutor(len(PROGRAMS)) as pool:
        tours = {name: pool.submit(faults, name, service.url, tmp_path / name) for name in PROGRAMS}
    found = [f"{name}: {fault}" for name, tour in tours.items() for fault in outcome(tour)]
    assert not found, "\n".join(found)


def outcome(tour):
    return traceback.format_exception(tour.exception())[-2:] if tour.exception() else tour.result()
