import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

import twolocus as tl
from tests.engine.clustering.test_analysis import even_groups
from twolocus.engine.clustering.borrowing import VAGUE, Borrowing
from verification.clustering_data import clustered, diplotype, members
from verification.pharmacogenetic_data import NAMES, PAIRS, PHENOTYPES, Cohort

FEW = {"replicates": 199, "stability": False, "seed": 1}
COHORT = Cohort(400, age_slope=-0.3)
FRAME = COHORT.study(np.random.default_rng(0)).assign(site=np.tile(["Oslo", "Bergen", "Oslo", "Oslo"], 100))
FRAME["level"] = FRAME.level.astype(float) * np.where(FRAME.site == "Bergen", 2, 1)


@pytest.fixture(scope="module")
def result():
    return COHORT.clustered(FRAME, covariates=["age", "site"], cluster_count=3)


def answer(result, genotype, **covariates):
    sample = {"a": genotype, "covariates": {"age": 55, "site": "Oslo"} | covariates}
    return result.predict(samples=[sample]).predictions[0]


def two_snps(size, effect, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.binomial(2, 0.5, (2, size))
    calls = {"a": np.array(["AA", "AG", "GG"])[a], "b": np.array(["C/C", "C/T", "T/T"])[b]}
    return pd.DataFrame(calls | {"y": effect(a, b) + random.normal(size=size)})


def test_a_cluster_holds_at_the_stated_covariates_and_a_patient_at_their_own(result):
    age, site = result.reference_covariates
    assert (age.value, site.level) == (pytest.approx(FRAME.age.mean(), abs=0.05), "Oslo")
    assert f"at age = {age.value} and site = Oslo" in result.summary
    top, usual = result.clusters[2], answer(result, "*1/*1", age=age.value)
    assert (usual.median, usual.lower, usual.upper) == pytest.approx((top.median, top.lower, top.upper))
    other = answer(result, "*1/*1", age=age.value + 10, site=" bergen")
    assert np.log(other.median / usual.median) == pytest.approx(
        10 * result.covariates[0].estimate + result.covariates[1].estimate
    )
    assert other.median == pytest.approx(2 * 20 * np.exp(2.4 - 0.03 * (age.value + 10 - 55)), rel=0.2)


def test_the_range_of_one_sure_cluster_is_the_usual_prediction_interval():
    groups, values = even_groups([0, 0, 30, 30], size=6)
    low = clustered(groups, values, cluster_count=2, replicates=0).clusters[0]
    margin = stats.t.ppf(0.975, 11) * values[:12].std(ddof=1) * np.sqrt(1 + 1 / 12)
    # The penalty on the variance widens it, by little once the clusters' distance is allowed for.
    penalty = np.sqrt(low.sd**2 / values[:12].var())
    assert (low.median, low.upper) == pytest.approx((0, margin * penalty), abs=1e-6)


def test_a_doubtful_patients_range_is_that_of_the_mixture():
    groups, values = even_groups([0, 0, 0, 4, 4, 4], size=2000)
    found = clustered([*groups, 6], [*values, 2.2], cluster_count=2, replicates=0)
    [patient] = found.predict(samples=[{"a": "*1/*7"}]).predictions
    chances = np.array([each.probability for each in patient.memberships])
    assert 0.2 < chances[0] < 0.45
    shares = stats.norm.cdf(np.c_[[patient.lower, patient.median, patient.upper]], [0, 4]) @ chances
    assert shares == pytest.approx([0.025, 0.5, 0.975], abs=1e-3)


@pytest.mark.parametrize("label", ["*1/*2", "*2/*1", " CYP2D6*2/*1", "*1|*2", "1/2", "*1*2"])
def test_a_diplotype_is_recognised_in_any_spelling(result, label):
    found = answer(result, label)
    assert (found.genotype, found.basis, found.cluster, found.notes) == ("*1/*2", "observed", 2, [])


def test_an_unseen_diplotype_is_placed_by_its_alleles_and_marked(result):
    unseen = [name for name in NAMES if name not in set(FRAME.gene)]
    found = [answer(result, name) for name in unseen]
    assert len(unseen) >= 5
    assert {(each.basis, each.notes[0].code) for each in found} == {("alleles", "unseen_genotype")}
    assert np.mean([each.cluster - 1 for each in found] == PHENOTYPES[np.isin(NAMES, unseen)]) >= 0.75


@pytest.mark.parametrize(
    ("genotype", "covariates", "code", "placed"),
    [
        ("*1/*77", {}, "unseen_allele", False),
        ("", {}, "missing_genotype", False),
        ("No call", {}, "missing_genotype", False),
        ("*1/*2 or *3/*4", {}, "unread_genotype", False),
        ("2024-01-04", {}, "unread_genotype", False),
        ("*1/*1", {"age": None}, "missing_covariate", True),
        ("*1/*1", {"age": 5500}, "covariate_out_of_range", True),
        ("*1/*1", {"site": "Paris"}, "unseen_level", True),
    ],
)
def test_what_the_study_does_not_cover_gets_no_guess_and_spoils_no_other(
    result, genotype, covariates, code, placed
):
    usual = {"a": "*1/*1", "covariates": {"age": 55, "site": "Oslo"}}
    odd = {"a": genotype, "covariates": usual["covariates"] | covariates}
    first, second = result.predict(samples=[odd, usual]).predictions
    assert ([note.code for note in first.notes], first.cluster is not None, first.median) == (
        [code],
        placed,
        None,
    )
    assert second == answer(result, "*1/*1")


@pytest.mark.parametrize(
    ("sample", "pointer"),
    [
        ({"a": "*1/*1", "b": "AG"}, "/samples/0/b"),
        ({"a": "*1/*1", "covariates": {"age": "old"}}, "/samples/0/covariates"),
    ],
)
def test_refusals(result, sample, pointer):
    with pytest.raises(tl.InputError) as refusal:
        result.predict(samples=[sample])
    assert refusal.value.faults[0].pointer == pointer


def test_predictions_need_only_the_stored_result_and_take_a_table(result):
    stored = tl.cluster_genotypes.restore(result.to_json())
    patients = FRAME[["gene", "age", "site"]].head(20)
    samples = [
        {"a": row.gene, "covariates": {"age": row.age, "site": row.site}} for row in patients.itertuples()
    ]
    from_table, from_samples = stored.predict(patients).table, result.predict(samples=samples).table
    pd.testing.assert_frame_equal(from_table.drop(columns="id"), from_samples.drop(columns="id"))
    without = tl.cluster_genotypes.restore(json.dumps(result.to_dict() | {"model": None}))
    with pytest.raises(tl.InputError, match="Run the clustering again"):
        without.predict(patients)


def test_two_snps_are_read_by_their_alleles_and_an_empty_cell_is_placed():
    frame = two_snps(600, lambda a, b: 2.0 * (a + b)).query("not (a == 'GG' and b == 'T/T')")
    found = tl.cluster_genotypes(frame, a="a", b="b", trait="y", **FEW)
    table = found.predict(pd.DataFrame({"a": ["G/A", "gg", "AT"], "b": ["TC", "TT", "CC"]})).table
    assert table.genotype[:2].tolist() == ["AG & C/T", "GG & T/T"]
    assert table.basis.tolist() == ["observed", "alleles", "none"]
    assert table.cluster[1] == found.cluster_count == 4
    assert ("beyond every cluster" in table.notes[1], table.lower[1] < 6 < 9.5 < table.upper[1]) == (
        True,
        True,
    )


def test_an_unseen_genotype_gets_no_guess_where_alleles_predict_nothing():
    frame = two_snps(600, lambda a, b: 3.0 * (a == b)).query("not (a == 'GG' and b == 'T/T')")
    [found] = (
        tl.cluster_genotypes(frame, a="a", b="b", trait="y", **FEW)
        .predict(samples=[{"a": "GG", "b": "TT"}])
        .predictions
    )
    assert (found.basis, found.cluster, found.notes[0].code) == ("none", None, "unseen_genotype")


def test_named_groups_are_no_pairs_of_alleles():
    groups, values = even_groups([0, 3, 6])
    frame = pd.DataFrame({"group": np.array(["PM", "IM", "NM"])[groups], "y": values})
    found = tl.cluster_genotypes(frame, a="group", trait="y", **FEW)
    assert (found.alleles, found.graded) == ([], None)
    answers = found.predict(samples=[{"a": "im"}, {"a": "UM"}, {"a": "PI"}]).predictions
    assert [each.cluster for each in answers] == [2, None, None]


def test_allele_effects_are_those_of_least_squares():
    cohort = Cohort(1000, graded=True)
    frame = cohort.study(np.random.default_rng(1))
    found = cohort.clustered(frame, cluster_count=1, replicates=0, null_allele="2")
    counts = np.eye(10)[PAIRS[[NAMES.tolist().index(name) for name in frame.gene]]].sum(axis=1)
    fit = sm.OLS(np.log(frame.level.to_numpy(float)), sm.add_constant(counts[:, 1:])).fit()
    reference, null, *_ = found.alleles
    assert [(each.name, each.role, each.activity_score) for each in (reference, null)] == [
        ("*1", "reference", 1),
        ("*2", "null", 0),
    ]
    assert [each.copies for each in found.alleles] == counts.sum(axis=0).tolist()
    figures = np.array(
        [
            (e.effect, e.effect_lower, e.effect_upper, e.fold_change, e.activity_score)
            for e in found.alleles[1:]
        ]
    )
    assert figures[:, 0] == pytest.approx(fit.params[1:])
    assert figures[:, 1:3] == pytest.approx(fit.conf_int()[1:], abs=0.002)
    assert figures[:, 3] == pytest.approx(np.exp(fit.params[1:]))
    assert figures[:, 4] == pytest.approx(1 - fit.params[1:] / fit.params[1])
    by_genotype = sm.OLS(fit.model.endog, pd.get_dummies(frame.gene, dtype=float).to_numpy()).fit()
    assert found.graded.lack_of_fit_p_value == pytest.approx(by_genotype.compare_f_test(fit)[1])
    assert found.graded.variance_explained == pytest.approx(fit.rsquared)
    with pytest.raises(tl.InputError, match="No sample has the allele"):
        cohort.clustered(frame, reference_allele="*99")


def activity_study(level, frequencies=(0.35, 0.1, 0.45, 0.1), size=1500):
    random, activities = np.random.default_rng(0), np.array([1, 0, 0.25, 0.5])
    pairs = random.choice(4, (size, 2), p=frequencies)
    names = ["/".join(pair) for pair in np.array(["*1", "*5", "*10", "*41"])[pairs]]
    return pd.DataFrame(
        {"gene": names, "y": level(activities[pairs].sum(axis=1)) * np.exp(0.3 * random.normal(size=size))}
    )


@pytest.mark.parametrize(
    ("level", "scale"),
    [
        (lambda score: 0.2 + score, "none"),
        (lambda score: 1 / (0.2 + score), "reciprocal"),
        (lambda score: 3**score, "log"),
    ],
)
def test_activity_scores_come_from_the_scale_on_which_alleles_add(level, scale):
    found = tl.cluster_genotypes(activity_study(level), a="gene", trait="y", **FEW)
    assert (found.transform, found.graded.scale, found.graded.fits_as_well) == ("log", scale, True)
    assert [each.role for each in found.alleles] == ["reference", "null", None, None]
    assert [each.activity_score for each in found.alleles] == pytest.approx([1, 0, 0.25, 0.5], abs=0.04)


def test_allele_effects_with_censored_values_are_those_of_a_tobit_regression():
    frame = activity_study(lambda score: 3**score, size=400)
    logs, low = np.log(frame.y.clip(2)), frame.y < 2
    found = tl.cluster_genotypes(
        frame, a="gene", trait={"column": "y", "floor": 2, "transform": "log"}, **FEW
    )
    design = np.column_stack([logs**0, *(frame.gene.str.count(rf"\*{name}\b") for name in (5, 10, 41))])

    def loss(point):
        z = (logs - design @ point[:4]) / np.exp(point[4])
        return -np.where(low, stats.norm.logcdf(z), stats.norm.logpdf(z) - point[4]).sum()

    best = optimize.minimize(loss, [2, -1, -1, -0.5, -1])
    errors = np.sqrt(np.diag(np.linalg.inv(approx_hess(best.x, loss))))[1:4]
    assert 0.25 < low.mean() < 0.5
    assert [each.effect for each in found.alleles[1:]] == pytest.approx(best.x[1:4], abs=0.003)
    assert [(each.effect_upper - each.effect) / 1.966 for each in found.alleles[1:]] == pytest.approx(
        errors, rel=0.1
    )


def test_alleles_that_only_occur_together_have_no_effects():
    groups, values = even_groups([0, 3, 6, 2])
    frame = pd.DataFrame({"gene": np.array(["*1/*1", "*1/*4", "*4/*4", "*7/*8"])[groups], "y": values})
    found = tl.cluster_genotypes(frame, a="gene", trait="y", **FEW)
    assert [each.effect for each in found.alleles] == [0, pytest.approx(3), None, None]


@pytest.mark.parametrize(
    ("effect", "graded"),
    [(lambda a, b: 0.6 * a + 0.9 * b, True), (lambda a, b: 1.5 * (a > 0) * (b > 0), False)],
)
def test_the_summary_says_when_a_graded_model_fits_as_well(effect, graded):
    found = tl.cluster_genotypes(two_snps(3000, effect), a="a", b="b", trait="y", **FEW)
    assert found.graded.fits_as_well == ("steps along a gradient" in found.summary) == graded
    assert (found.cluster_count > 4) == graded


def test_a_rare_diplotype_borrows_from_its_alleles():
    frame = Cohort().study(np.random.default_rng(3)).query("gene != '*3/*3'")
    unlucky = pd.DataFrame([{"patient": 999, "gene": "*3/*3", "level": f"{20 * np.exp(1.65):.4g}"}])
    found = Cohort().clustered(pd.concat([frame, unlucky], ignore_index=True))
    [rare] = [each for each in found.genotypes if each.name == "*3/*3"]
    assert (rare.cluster, rare.placement.cluster) == (2, 3)
    assert found.predict(samples=[{"a": "*3/*3"}]).predictions[0].memberships == rare.placement.memberships


def test_what_a_genotype_borrows_is_what_the_others_predict_of_it():
    random = np.random.default_rng(0)
    counts, means, variances = (
        random.integers(0, 3, (12, 4)) * 1.0,
        random.normal(size=12),
        random.uniform(0.1, 1, 12),
    )
    predicted, doubts = Borrowing(counts, means, variances, 0.3, 0.2).left_out
    for own, others in enumerate(~np.eye(12, dtype=bool)):
        design, weights = np.c_[np.ones(12), counts], 1 / (variances + 0.2) * others
        covariance = np.linalg.inv(design.T * weights @ design + np.diag([1 / VAGUE, *[1 / 0.3] * 4]))
        assert predicted[own] == pytest.approx(design[own] @ covariance @ design.T @ (weights * means))
        assert doubts[own] == pytest.approx(design[own] @ covariance @ design[own] + 0.2)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"smallest_difference": 1}, [[0, 4], [1, 5], [2, 6], [3, 7]]),
        ({"smallest_difference": 3}, [[0, 1, 4, 5], [2, 6], [3, 7]]),
        ({"smallest_ratio": 1.2}, [[0, 1, 4, 5], [2, 3, 6, 7]]),
        ({"smallest_difference": 3, "method": "rpm"}, [[0, 1, 4, 5], [2, 6], [3, 7]]),
        ({"smallest_difference": 50}, [list(range(8))]),
    ],
)
def test_clusters_too_close_to_matter_are_merged(fields, expected):
    groups, values = even_groups([20, 22, 30, 34] * 2)
    found = clustered(groups, values, replicates=199, **fields)
    assert (members(found), found.cluster_count) == (expected, len(expected))
    assert (found.fitted_cluster_count, "too close to matter" in found.summary) == (
        (4, True) if len(expected) < 4 else (None, False)
    )
    assert found.summary.startswith("Genotype matters")
    for cluster, own in zip(found.clusters, expected, strict=True):
        assert (cluster.mean, cluster.sd) == pytest.approx(
            (values[np.isin(groups, own)].mean(), values[np.isin(groups, own)].std()), rel=0.02
        )
    assert all(
        each.stability is None if len(expected) == 1 else each.stability > 0.95 for each in found.genotypes
    )
    assert found.predict(samples=[{"a": diplotype(7)}]).predictions[0].cluster == len(expected)
    assert found.artifact("report.html")


def test_reference_groups_are_crossed_with_the_clusters():
    groups, values = even_groups([0, 0, 5, 5, 5, 10])
    known = np.array(["PM", "PM", "IM", "IM", "NM", "NM"], object)[groups]
    known[:3], known[40] = None, "im "
    frame = pd.DataFrame({"gene": list(map(diplotype, groups)), "y": values, "guideline": known})
    found = tl.cluster_genotypes(frame, a="gene", trait="y", reference_groups="guideline", **FEW)
    comparison = found.reference_groups
    assert (found.sample_size, comparison.sample_size, comparison.agreement) == (
        120,
        117,
        pytest.approx(97 / 117),
    )
    assert found.tables["reference-groups"].to_numpy().tolist() == [
        ["IM", 0, 40, 0],
        ["NM", 0, 20, 20],
        ["PM", 37, 0, 0],
    ]
    [odd] = comparison.disagreements
    assert (odd.name, odd.group, odd.group_of_cluster, odd.probability) == (
        "*1/*5",
        "NM",
        "IM",
        pytest.approx(1),
    )
    assert (
        f"in 82% of samples (adjusted Rand index {comparison.adjusted_rand_index:.2f}), and disagree on 1 genotype."
        in found.summary
    )
