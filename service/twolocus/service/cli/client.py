"""Commands that use a running service."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from twolocus.service.cli.remote import JOB_FAILED, Remote, Reply, printable

LOCAL = "http://127.0.0.1:8000"

Url = Annotated[str, typer.Option(envvar="TWOLOCUS_URL", help="Where the service runs.")]
Key = Annotated[str | None, typer.Option(envvar="TWOLOCUS_API_KEY", help="Safer in the environment.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's JSON instead.")]
Report = Annotated[Path | None, typer.Option(dir_okay=False, help="Save the HTML report here.")]
Save = Annotated[
    Path | None, typer.Option(file_okay=False, help="Save every figure and table in this folder.")
]
Reading = Annotated[list[str] | None, typer.Option(help="For reading the data, such as sheet=2.")]

commands = typer.Typer()
jobs = typer.Typer(help="List, show and cancel jobs.", no_args_is_help=True)
commands.add_typer(jobs, name="jobs")


@commands.command()
def run(
    route: Annotated[str, typer.Argument(help="Such as penetrance-fits, genotype-clusterings or power.")],
    request: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The request, as JSON.")],
    files: Annotated[list[Path] | None, typer.Argument(exists=True, dir_okay=False, help="Its data.")] = None,
    option: Reading = None,
    report: Report = None,
    save: Save = None,
    wait: Annotated[bool, typer.Option(help="Without waiting, print the job's id.")] = True,
    as_json: AsJson = False,
    url: Url = LOCAL,
    key: Key = None,
) -> None:
    """Send a request with its data files, and show the result."""
    try:
        body = dict(json.loads(request.read_bytes()))
    except (ValueError, TypeError) as error:
        raise typer.BadParameter(f"{request} is not a JSON object: {error}") from None
    route = route.strip("/").removeprefix("v1/")
    if (report or save) and not wait:
        raise typer.BadParameter("--report and --save need to wait for the job.")
    remote = Remote(url, key, as_json)
    if files:
        body["dataset_id"] = _uploaded(remote, files, option)
    reply = remote.submit(quote(route), body)
    if reply.status_code == 200:
        if save:
            raise typer.BadParameter("--save needs a job, and this route answers at once. Use --report.")
        if report:
            _write(report, remote.submit(f"{quote(route)}/artifacts/report.html", body).content)
        print(json.dumps(reply.json(), indent=None if as_json else 2))
    elif wait:
        _show(remote, remote.watch(reply.json()), report, save)
    else:
        print(reply.text if as_json else reply.json()["id"])


@commands.command()
def predict(
    job_id: Annotated[str, typer.Argument(help="A finished clustering's id, or latest.")],
    files: Annotated[
        list[Path],
        typer.Argument(exists=True, dir_okay=False, help="The patients, with the study's column names."),
    ],
    option: Reading = None,
    as_json: AsJson = False,
    url: Url = LOCAL,
    key: Key = None,
) -> None:
    """Place new patients by a genotype clustering."""
    remote = Remote(url, key, as_json)
    job_id = remote.call("GET", f"/v1/genotype-clusterings/{quote(job_id, safe='')}").json()["id"]
    dataset_id = _uploaded(remote, files, option)
    try:
        reply = remote.submit(f"genotype-clusterings/{job_id}/predictions", {"dataset_id": dataset_id})
    finally:
        remote.call("DELETE", f"/v1/datasets/{dataset_id}")
    lines = [
        *map(_prediction, reply.json()["predictions"]),
        *(note["message"] for note in reply.json()["notes"]),
    ]
    print(reply.text if as_json else printable("\n".join(lines)))


@commands.command()
def demo(
    report: Annotated[Path, typer.Option(dir_okay=False)] = Path("listeria-report.html"),
    url: Url = LOCAL,
    key: Key = None,
) -> None:
    """Analyse a real mouse cross and save its report, starting a service for the purpose if none runs."""
    from twolocus.engine.penetrance.request import LISTERIA
    from twolocus.service.launch.supervisor import temporary_service

    with ExitStack() as stack:
        if not (remote := Remote(url, key, as_json=False)).answers():
            print("Starting a service for this demo.")
            remote = Remote(stack.enter_context(temporary_service()), None, as_json=False)
        print(
            "Which mechanism explains the deaths in the Listeria cross of Boyartchuk et al. (2001)?\n",
            flush=True,
        )
        _show(remote, remote.watch(remote.submit("penetrance-fits", LISTERIA).json()), report, None)


@jobs.command("list")
def list_jobs(
    status: str | None = None,
    kind: str | None = None,
    label: Annotated[list[str] | None, typer.Option(help="name:value")] = None,
    dataset_id: str | None = None,
    created_from: Annotated[str | None, typer.Option(help="A date or a time, in UTC.")] = None,
    created_before: str | None = None,
    limit: int = 20,
    as_json: AsJson = False,
    url: Url = LOCAL,
    key: Key = None,
) -> None:
    """Your jobs, newest first."""
    filters = {"status": status, "kind": kind, "label": label, "limit": limit}
    filters |= {"dataset_id": dataset_id, "created_from": created_from, "created_before": created_before}
    reply = Remote(url, key, as_json).call(
        "GET", "/v1/jobs", params={name: value for name, value in filters.items() if value is not None}
    )
    print(reply.text if as_json else "\n".join(map(_line, reply.json()["jobs"])) or "No jobs.")


@jobs.command()
def show(
    job_id: Annotated[str, typer.Argument(help="An id, or latest.")],
    report: Report = None,
    save: Save = None,
    wait: Annotated[bool, typer.Option(help="Follow an unfinished job to its end.")] = True,
    as_json: AsJson = False,
    url: Url = LOCAL,
    key: Key = None,
) -> None:
    """Show a job's result."""
    remote = Remote(url, key, as_json)
    job = remote.call("GET", f"/v1/jobs/{quote(job_id, safe='')}").json()
    _show(remote, remote.watch(job) if wait else job, report, save)


@jobs.command()
def cancel(job_id: str, as_json: AsJson = False, url: Url = LOCAL, key: Key = None) -> None:
    """Stop a job."""
    reply = Remote(url, key, as_json).call("POST", f"/v1/jobs/{quote(job_id, safe='')}/cancel")
    print(reply.text if as_json else _line(reply.json()))


def _uploaded(remote: Remote, files: list[Path], options: list[str] | None) -> str:
    dataset = remote.upload(files, dict(text.partition("=")[::2] for text in options or []))
    read = f"Read {dataset['sample_count']:,} samples and {dataset['column_count']:,} columns as {dataset['format']}."
    print(printable("\n".join([read, *(note["message"] for note in dataset["notes"])])), file=sys.stderr)
    return str(dataset["id"])


def _prediction(patient: Reply) -> str:
    found = "no guess"
    if cluster := patient.get("cluster"):
        found = f"cluster {cluster} (probability {patient['memberships'][cluster - 1]['probability']:.2f})"
    if "median" in patient:
        found += ", median {median:.4g}, 95% range {lower:.4g} to {upper:.4g}".format(**patient)
    notes = (note["message"] for note in patient["notes"])
    return " ".join([f"{patient['id']}, {patient['genotype'] or 'no call'}: {found}.", *notes]).replace(
        "\n", " "
    )


def _line(job: Reply) -> str:
    labels = " ".join(f"{name}:{value}" for name, value in job["labels"].items()).replace("\n", " ")
    progress = "{completed}/{total}".format(**job["progress"])
    return printable(
        f"{job['id']}  {job['created_at'][:16]}  {job['kind']:19}  {job['status']:9}  {progress:9}  {labels}".rstrip()
    )


def _show(remote: Remote, job: Reply, report: Path | None, folder: Path | None) -> None:
    succeeded = job["status"] == "succeeded"
    if remote.as_json:
        print(json.dumps(job))
    else:
        print(
            printable(remote.artifact(job, "summary.txt").decode()) if succeeded else _line(job), flush=True
        )
    if job["done"] and not succeeded:
        print(
            f"twolocus: {printable(job.get('error', {}).get('detail', 'The job was cancelled.'))}",
            file=sys.stderr,
        )
        raise typer.Exit(JOB_FAILED)
    names = [artifact["name"] for artifact in job.get("artifacts", [])]
    targets = {folder / Path(name).name: name for name in names} if folder else {}
    targets |= {report: "report.html"} if report and succeeded else {}
    for path, name in targets.items():
        _write(path, remote.artifact(job, name), f" The job is {job['id']}.")
    if targets:
        print(f"Saved {' and '.join(str(place) for place in (report, folder) if place)}", file=sys.stderr)


def _write(path: Path, content: bytes, otherwise: str = "") -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise typer.BadParameter(f"Cannot write {path}: {error.strerror}.{otherwise}") from None
