"""Genotype probabilities and LOD scores beside those of R/qtl itself."""

import json
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import twolocus as tl
from tests.crosses import BINARY, QUANTITATIVE, cross_of, simulated

SCORES = {
    "full": "full",
    "additive": "add",
    "interaction": "int",
    "full_vs_one": "fv1",
    "additive_vs_one": "av1",
}


def rqtl(cross, folder, kind, *, binary=False, step=0, covariates=()):
    (file := folder / "cross.csv").write_text(cross.csv())
    given = {"file": str(file), "type": {"backcross": "bc"}.get(kind, kind), "step": step}
    given |= {"model": "binary" if binary else "normal", "covariates": list(covariates)}
    command = ["Rscript", Path(__file__).with_name("rqtl.R")]
    return json.loads(
        subprocess.run(command, input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True).stdout
    )


def study(seed, kind, *, binary, **layout):
    rng = np.random.default_rng(seed)
    cross = simulated(rng, kind, 220, 4, 4, 18, **layout)
    a, b, c = (cross[name] / cross[name].std() for name in ("1_1", "2_2", "3_0"))
    age = rng.normal(size=len(a))
    y = cross.traits.y + 0.3 * (a + c + age) + 0.3 * (a - a.mean()) * (b - b.mean())
    cross = (
        cross.with_traits(y=y, age=age).at_random(rng, 0.12).tails_typed(0.25, ["2_0", "2_1", "2_2", "3_1"])
    )
    if kind == "f2":
        cross.calls["1_2"] = cross.calls["1_2"].replace({"H": "C", "B": "C"})
        cross.calls.loc[::3, "3_2"] = cross.calls["3_2"].replace({"H": "D", "A": "D"})
    return cross.with_traits(y=1 * (y > y.median())) if binary else cross


@pytest.mark.parametrize("kind", ["backcross", "f2", "riself", "risib", "dh"])
@pytest.mark.parametrize(
    ("binary", "step", "covariates"), [(False, 7, []), (False, 0, ["age"]), (True, 0, []), (True, 0, ["age"])]
)
def test_probabilities_and_lod_scores(tmp_path, kind, binary, step, covariates):
    cross = study(len(kind) + step, kind, binary=binary)
    theirs, dataset = (
        rqtl(cross, tmp_path, kind, binary=binary, step=step, covariates=covariates),
        cross.dataset(),
    )
    chains = {each.name: each.on_grid(step).chain() for each in cross_of(dataset, kind).chromosomes}
    for name, chain in chains.items():
        assert_allclose(chain.chances.transpose(2, 0, 1), theirs["chances"][name], atol=1e-6)
    joint = [chains["1"].joint(*pair) for pair in combinations(range(len(chains["1"].chances)), 2)]
    assert_allclose(np.transpose(joint, (3, 0, 2, 1)), theirs["joint"], atol=1e-6)

    fields = {
        "trait": BINARY if binary else QUANTITATIVE,
        "design": kind,
        "covariates": covariates,
        "replicates": 0,
    }
    scan = tl.scan_pairs(dataset, step=step, **fields)
    assert_allclose([each.lod for each in scan.single_loci], theirs["singles"], atol=0.01)
    peaks = {peak.name: peak for peak in scan.peaks}
    # Within a chromosome, R/qtl also ranks the pairs that only a handful of animals tell apart.
    for peak in (each for each in theirs["peaks"] if each["chr1"] != each["chr2"] or not step):
        ours = peaks[f"{peak['chr1']}:{peak['chr2']}"]
        for name, short in SCORES.items():
            assert getattr(ours, f"lod_{name}") == pytest.approx(max(peak[f"lod.{short}"], 0), abs=0.01), (
                ours.name,
                name,
            )

    lods, places = (
        np.array(theirs["pairs"]),
        {each.name: place for place, each in enumerate(scan.single_loci)},
    )
    for pair in scan.pairs[:3]:
        a, b = places[pair.a], places[pair.b]
        tests = tl.interaction_test(dataset, a=pair.a, b=pair.b, **fields).tests
        assert pair.lod == pytest.approx(lods[b, a] - lods[a, b], abs=0.01)
        # Inbreeding is only nearly a Markov process, so there the grid itself changes the probabilities a little.
        if not (step and kind in ("riself", "risib")):
            assert (tests[0].lod, tests[2].lod) == pytest.approx((pair.lod, lods[b, a]), abs=0.01), pair


@pytest.mark.parametrize(
    ("kind", "directions"), [("backcross", 1), ("f2", 1), ("f2", 2), ("riself", 1), ("risib", 1)]
)
def test_x(tmp_path, kind, directions):
    cross = study(3, kind, binary=False, x=True, directions=directions)
    cross = cross.with_traits(y=cross.traits.y + (cross.traits.sex == "m") + 0.4 * cross["X_1"])
    theirs, scan = (
        rqtl(cross, tmp_path, kind),
        tl.scan_pairs(cross.dataset(), trait=QUANTITATIVE, design=kind, replicates=0),
    )
    assert_allclose([each.lod for each in scan.single_loci], theirs["singles"], atol=0.01)
    # R/qtl's additive model gives an autosome one effect for both sexes, so only the full models are the same.
    fulls = {f"{each['chr1']}:{each['chr2']}": each["lod.full"] for each in theirs["peaks"]}
    # On the X of sib-mated lines, its joint probabilities disagree with its own single ones.
    for peak in (each for each in scan.peaks if (kind, each.name) != ("risib", "X:X")):
        assert peak.lod_full == pytest.approx(fulls[peak.name], abs=0.01)
