"""A whole genotyping array through the service: reading it, testing two of its markers, and one default scan."""

import re
import subprocess
import tempfile
import time
import timeit
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event, Thread

import numpy as np
import psutil
from pgenlib import PgenReader, PgenWriter

from benchmarks.measure import core_seconds, report, wait_until_idle
from tests.plink import write_array
from tests.running import running_service

MARKERS, SAMPLES, MANY_SAMPLES = 500_000, 2000, 5000


def main() -> None:
    reading()
    scanning()


def reading():
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder) / "array"
        pair = write_array(prefix, MARKERS, MANY_SAMPLES)
        _plink("--bfile", prefix, "--recode", "vcf-iid", "bgz", "--out", prefix)
        _write_pgen(prefix)
        started = time.perf_counter()
        _plink("--vcf", f"{prefix}.vcf.gz", "--make-bed", "--out", f"{prefix}-again")
        report("PLINK 1.9 reads the VCF", f"{time.perf_counter() - started:.0f} s")
        for suffixes in (".bed .bim .fam", ".pgen .bim .fam", ".vcf.gz"):
            with running_service() as service, Watch(service) as watch:
                wait_until_idle(service)
                started = time.perf_counter()
                reply = _upload(service, prefix, suffixes)
                bits = 8 * reply.json()["stored_bytes"] / MARKERS / MANY_SAMPLES
                figure = f"{time.perf_counter() - started:.0f} s; {bits:.2f} bits a call; reply {len(reply.content):,} bytes"
                report(f"upload of {suffixes}", f"{figure}; {watch}")
                if suffixes.startswith(".bed"):
                    few = write_array(prefix.with_name("few"), 3000, MANY_SAMPLES)
                    _two_markers(service, MARKERS, reply.json()["id"], pair)
                    _two_markers(service, 3000, _upload(service, prefix.with_name("few")).json()["id"], few)


def scanning():
    with tempfile.TemporaryDirectory() as folder, running_service() as service:
        pair = write_array(prefix := Path(folder) / "array", MARKERS, SAMPLES)
        body = {
            "dataset_id": _upload(service, prefix).json()["id"],
            "trait": {"column": "PHENOTYPE"},
            "seed": 1,
        }
        wait_until_idle(service)
        before = core_seconds(service)
        with Watch(service) as watch:
            started, job, total = time.perf_counter(), service.client.submit("pair-scans", body), 0
            while not (job := service.client.job(job))["done"]:
                if job["progress"]["total"] != total or round(time.perf_counter() - started) % 300 == 30:
                    total = job["progress"]["total"]
                    report(f"  after {time.perf_counter() - started:.0f} s", str(job["progress"]))
                time.sleep(1)
        best = job["result"]["pairs"][0]
        found = (best["a"], best["b"]) == pair and best["significant"]
        figure = f"{time.perf_counter() - started:.0f} s, {core_seconds(service) - before:.0f} of one core; {watch}; {job['result']['summary']}"
        report("default scan", figure, "the planted pair", found)


class Watch(ExitStack):
    """The peak memory of each kind of process."""

    def __init__(self, service):
        super().__init__()
        self._service, self._peaks, ended = service, {}, Event()
        self.callback(ended.set)
        Thread(target=self._watch, args=[ended], daemon=True).start()

    def _watch(self, ended):
        while not ended.wait(0.5):
            for process in self._service.family():
                with suppress(psutil.Error):
                    found = re.search("redis|valkey|forkserver|worker|api", " ".join(process.cmdline()))
                    kind = found[0].replace("forkserver", "helper") if found else "other"
                    self._peaks[kind] = max(self._peaks.get(kind, 0), process.memory_info().rss >> 20)

    def __str__(self):
        return "peak MiB " + ", ".join(f"{kind} {size:,}" for kind, size in sorted(self._peaks.items()))


def _upload(service, prefix, suffixes=".bed .bim .fam"):
    with ExitStack() as stack:
        files = [
            ("files", stack.enter_context(Path(f"{prefix}{each}").open("rb"))) for each in suffixes.split()
        ]
        return service.client.post("/v1/datasets", files=files, timeout=1000).raise_for_status()


def _two_markers(service, count, dataset_id, pair):
    body = {
        "dataset_id": dataset_id,
        "a": {"column": pair[0]},
        "b": {"column": pair[1]},
        "trait": {"column": "PHENOTYPE"},
    }
    calls = {
        "a test": lambda: service.client.post("/v1/interaction-tests?wait=60", json=body).json()["result"],
        "a test without kinship": lambda: service.client.post(
            "/v1/interaction-tests?wait=60", json=body | {"kinship": False}
        ).json()["result"],
        "a search": lambda: service.client.get(
            f"/v1/datasets/{dataset_id}/columns?search={pair[1]}"
        ).raise_for_status(),
    }
    for name, call in calls.items():
        report(f"  {name} among {count:,} markers", f"{min(timeit.repeat(call, number=1, repeat=4)):.3f} s")


def _plink(*options):
    command = [
        "plink1.9",
        "--allow-no-sex",
        "--keep-allele-order",
        "--threads",
        "1",
        "--memory",
        "2000",
        *options,
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _write_pgen(prefix):
    copies = np.empty((1000, MANY_SAMPLES), np.int8)
    with (
        PgenReader(bytes(prefix.with_suffix(".bed")), MANY_SAMPLES) as reader,
        PgenWriter(bytes(prefix.with_suffix(".pgen")), MANY_SAMPLES, variant_ct=MARKERS) as writer,
    ):
        for start in range(0, MARKERS, len(copies)):
            reader.read_range(start, start + len(copies), copies)
            writer.append_biallelic_batch(copies)
