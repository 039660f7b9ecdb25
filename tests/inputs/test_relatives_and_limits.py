"""Who belongs together, and values that are only limits, as files give them."""

import numpy as np
import pandas as pd
import pytest

import twolocus as tl
from tests import ordinary_data

MEASURED = {"column": "y", "type": "quantitative"}
PAIR = {"a": "m0", "b": "m1", "trait": MEASURED}


@pytest.fixture
def visits():
    return ordinary_data.visits(np.random.default_rng(1), 0, patients=80)[0]


def test_one_row_of_genotypes_serves_every_visit_in_another_file(visits, tmp_path):
    visits.id = "P" + visits.id.astype(str)
    visits.drop(columns="y").drop_duplicates().to_csv(tmp_path / "genotypes.csv", index=False)
    visits[["id", "y"]].assign(id=visits.id.str.lower()).to_csv(tmp_path / "visits.csv", index=False)
    expected = tl.interaction_test(visits, **PAIR)
    for names in (("genotypes", "visits"), ("visits", "genotypes")):
        found = tl.interaction_test(tl.read(*(tmp_path / f"{name}.csv" for name in names)), **PAIR)
        assert (found.excluded_count, found.relatives.person_count) == (0, 80)
        assert found.tests[0].p_value == pytest.approx(expected.tests[0].p_value, rel=1e-4)


def test_an_id_with_two_genotypes_or_that_repeats_in_two_files_is_excluded(visits, tmp_path):
    twice = visits.id[visits.id.duplicated()].iloc[0]
    rows = np.flatnonzero(visits.id == twice)
    mixed_up = visits.copy()
    mixed_up.loc[rows[0], "m0"] = (visits.m0[rows[0]] + 1) % 3
    visits[~visits.id.duplicated() | (visits.id == twice)].drop(columns="y").to_csv(
        tmp_path / "g.csv", index=False
    )
    visits[["id", "y"]].to_csv(tmp_path / "p.csv", index=False)
    for data in (mixed_up, tl.read(tmp_path / "g.csv", tmp_path / "p.csv")):
        [exclusion] = tl.interaction_test(data, **PAIR).exclusions
        assert (exclusion.reason, set(exclusion.samples)) == ("duplicate_id", {str(twice)})


def test_samples_in_a_request_are_related_by_their_ids_or_by_a_key(visits):
    expected = tl.interaction_test(visits, **PAIR).tests[0].p_value
    plain = [{"a": row.m0, "b": row.m1, "value": row.y} for row in visits.itertuples()]
    by_id = [sample | {"id": each} for sample, each in zip(plain, visits.id, strict=True)]
    by_key = [sample | {"covariates": {"MRN": each}} for sample, each in zip(plain, visits.id, strict=True)]
    for fields in ({"samples": by_id}, {"samples": by_key, "related_by": "MRN"}):
        found = tl.interaction_test(**fields, trait={"type": "quantitative"})
        assert found.tests[0].p_value == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("analysis", "fields"),
    [
        (tl.interaction_test, PAIR),
        (tl.scan_pairs, {"trait": MEASURED, "replicates": 0}),
        (tl.cluster_genotypes, PAIR | {"replicates": 99}),
    ],
)
def test_an_undeclared_column_of_persons_is_refused_by_name(visits, analysis, fields):
    frame = visits.rename(columns={"id": "MRN"})
    with pytest.raises(tl.InputError, match="'MRN' repeat with the same genotypes"):
        analysis(frame, **fields)
    assert analysis(frame, **fields, related_by="mrn").relatives.group_count == 80


def test_other_columns_that_repeat_are_no_persons():
    random = np.random.default_rng(1)
    frame, _ = ordinary_data.variance_loci(random, 0)
    others = {
        "age": random.integers(20, 80, 500),
        "plate": np.arange(500) // 24,
        "class": 3 * frame.m0 + frame.m1,
    }
    stars = (
        "*" + frame.m0.astype(str) + frame.m2.astype(str) + "/*" + frame.m1.astype(str) + frame.m3.astype(str)
    )
    assert tl.interaction_test(frame.assign(**others, diplotype=stars), **PAIR).relatives is None


def test_plink_s_families_count_unless_they_only_say_who_is_a_case():
    frame, fields = ordinary_data.sibships(np.random.default_rng(1), 0, binary=0.4)
    frame = frame.rename(columns={"family": "FID"}).assign(IID=range(len(frame)))
    request = PAIR | {"trait": fields["trait"], "replicates": 0}
    assert tl.interaction_test(frame, **request).relatives.group_count == 60
    for labels in (0, np.where(frame.y, "CASE", "CONTROL")):
        assert tl.interaction_test(frame.assign(FID=labels), **request).relatives is None


def test_a_clustering_counts_each_patient_once(visits):
    fields = {"a": "m0", "b": "m1", "trait": "y", "replicates": 99, "seed": 1}
    found, expected = (tl.cluster_genotypes(each, **fields) for each in (visits, visits.groupby("id").mean()))
    assert (found.p_value, found.clusters[0].mean) == pytest.approx(
        (expected.p_value, expected.clusters[0].mean)
    )


@pytest.mark.parametrize("calibration", ["permutation", "parametric"])
def test_a_clustering_does_not_take_families_for_genotypes(calibration):
    fields = {
        "a": "m2",
        "b": "m3",
        "trait": "y",
        "replicates": 99,
        "seed": 1,
        "max_clusters": 2,
        "stability": False,
    }
    false = np.zeros(2)
    for seed in range(12):
        frame, _ = ordinary_data.sibships(
            np.random.default_rng(seed), 0, families=10, sizes=(40, 40), shared=0.6
        )
        false += [
            tl.cluster_genotypes(frame, **fields, calibration=calibration, related_by=column).cluster_count
            > 1
            for column in ("family", "y")
        ]
    assert false[0] <= 3 < 9 <= false[1]


def test_a_penetrance_fit_counts_a_person_once_and_refuses_relatives_who_are_alike():
    fields = {
        "a": "m0",
        "b": "m1",
        "trait": {"column": "y", "affected": "true"},
        "design": "population",
        "replicates": 0,
        "models": ["logistic"],
    }
    families, _ = ordinary_data.sibships(np.random.default_rng(1), 0, binary=0.4)
    with pytest.raises(
        tl.InputError, match="more alike than their genotypes explain, given the 60 groups of family"
    ):
        tl.fit_penetrance(families, **fields, related_by="family")
    once = families.drop(columns="family").assign(id=range(len(families)))
    assert (
        tl.fit_penetrance(pd.concat([once, once]), **fields).cells == tl.fit_penetrance(once, **fields).cells
    )
    with pytest.raises(tl.InputError, match="different statuses"):
        tl.fit_penetrance(pd.concat([once, once.assign(y=True)]), **fields)


def with_values(*labels):
    frame, _ = ordinary_data.variance_loci(np.random.default_rng(1), 0, size=100)
    return frame.assign(y=[*labels, *(frame.y[len(labels) :].abs() + 1).round(2).astype(str)])


@pytest.mark.parametrize("labels", [["< 0.5", "<=0.5", "≤.5"], ["BLQ", "<LLOQ", "0.2"], ["0", "bdl", "<0.3"]])
def test_a_limit_may_be_spelt_in_many_ways(labels):
    expected = tl.interaction_test(with_values(*["<0.5"] * 3), **PAIR)
    found = tl.interaction_test(with_values(*labels), **PAIR | {"trait": {"column": "y", "floor": 0.5}})
    assert (found.censored_count, found.tests) == (3, expected.tests)


def test_a_censored_value_needs_a_limit_and_must_lie_on_one_side_of_a_threshold():
    with pytest.raises(tl.InputError, match="floor or ceiling"):
        tl.interaction_test(with_values("BLQ"), **PAIR)
    below = PAIR | {"trait": {"column": "y", "affected_below": 1.5}, "replicates": 0}
    censored, plain = (
        tl.interaction_test(with_values(*labels), **below) for labels in (["<1.5", ">2"], ["1", "3"])
    )
    assert censored.cells == plain.cells
    with pytest.raises(tl.InputError, match="on either side"):
        tl.interaction_test(with_values("<2"), **below)


@pytest.mark.parametrize("spelling", ["{}.2", "{}/19"])
def test_persons_may_be_named_like_numbers_or_genotypes(visits, spelling):
    with pytest.raises(tl.InputError, match="'pup' repeat"):
        tl.interaction_test(visits.assign(pup=visits.id.map(spelling.format)).drop(columns="id"), **PAIR)


def test_a_penetrance_fit_refuses_relatives_that_only_the_markers_reveal():
    frame, fields = ordinary_data.herd(np.random.default_rng(1), 0, binary=0.4)
    with pytest.raises(tl.InputError, match="kinship estimated from"):
        tl.fit_penetrance(frame, a="m0", b="m1", **fields, design="population", replicates=0)
