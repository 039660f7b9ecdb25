import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import twolocus as tl
from tests.cohorts import LEVEL, STATUS, analysed, cohort
from tests.inputs.reading import refusal
from twolocus.engine.models.parameterizations import PARAMETERIZATIONS

RNG = np.random.default_rng(1)
FRAMES = [cohort(RNG, 1500, 0.3, frequencies=(each, 0.3), baseline=each - 1) for each in (0.25, 0.35, 0.3)]
FITS = list(map(analysed, FRAMES))


def pooled(*studies, **fields):
    return tl.meta_analysis(studies=studies, **{"parameterization": "f_infinity"} | fields)


def figures(result):
    return [
        *(each.estimate for each in result.effects),
        *(each.standard_error for each in result.effects),
        *(each.statistic for each in result.tests),
    ]


def published(fit, **fields):
    converted = tl.convert(model=fit, to="f_infinity").to_dict()
    return {"model": converted["model"], "covariance": converted["covariance"]} | fields


@settings(max_examples=15)
@given(st.sampled_from(PARAMETERIZATIONS), st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_no_way_of_writing_a_study_changes_the_result(form, swap, flip_a, flip_b, other_strand):
    frame, spellings = FRAMES[1], [["AA", "AG", "GG"], ["CC", "CT", "TT"]]
    if other_strand:
        frame = frame.assign(rs1=frame.rs1.str.translate(str.maketrans("AG", "TC")))
        spellings[0] = ["TT", "TC", "CC"]
    loci = [
        {"column": name, "genotypes": labels[:: 1 - 2 * flip]}
        for name, labels, flip in zip(("rs1", "rs2"), spellings, (flip_a, flip_b), strict=True)
    ]
    rewritten = analysed(frame, a=loci[swap], b=loci[not swap], parameterization=form)
    found = pooled(FITS[0], rewritten, FITS[2])
    assert figures(found) == pytest.approx(figures(pooled(*FITS)), rel=1e-6)
    study = found.studies[1]
    assert (study.loci_swapped, study.flipped_a, study.flipped_b) == (swap, flip_a, flip_b)


def test_pooling_is_close_to_one_analysis_of_all_the_samples_with_a_mean_for_each_cohort():
    everyone = pd.concat([frame.assign(cohort=f"c{number}") for number, frame in enumerate(FRAMES)])
    found = pooled(*FITS)
    terms = everyone.assign(a=everyone.rs1.str.count("G") - 1, b=everyone.rs2.str.count("T") - 1)
    fit = smf.logit("status ~ cohort + (a + I(1 - abs(a))) * (b + I(1 - abs(b)))", terms).fit(disp=0)
    product = next(each for each in found.effects if each.name == "add_add")
    assert (product.estimate, product.standard_error) == pytest.approx(
        (fit.params["a:b"], fit.bse["a:b"]), abs=0.02
    )
    assert sum(study.weight for study in found.studies) == pytest.approx(1)
    assert found.studies[0].p_value_without == pytest.approx(
        pooled(*FITS[1:]).tests[0].p_value_asymptotic, rel=1e-6
    )
    assert found.summary.startswith("Pooled over 3 studies, rs1 and rs2 interact on the log-odds scale")


def test_a_study_with_an_empty_cell_or_a_smaller_model_speaks_only_of_what_it_saw():
    truth = np.array([[0, 1, 3], [2, 2, 7], [1, 5, 4.0]])
    cells = [
        {"a": a, "b": b, "total": 50 + 10 * a + b, "mean": mean, "sd": 1}
        for (a, b), mean in np.ndenumerate(truth)
    ]
    whole, lacking = (
        tl.interaction_test(cells=each, parameterization=form, replicates=0)
        for each, form in ((cells, "f_infinity"), (cells[:-1], "noia_statistical"))
    )
    smaller = tl.interaction_test(
        cells=[cell | {"sd": 2} for cell in cells], full_model=["add_a", "add_b", "add_add"], replicates=0
    )
    found = pooled(whole, lacking, smaller)
    assert [each.estimate for each in found.effects] == pytest.approx(
        [each.estimate for each in whole.effects[1:]]
    )
    assert found.tests[2].heterogeneity.df == 7 + 3
    assert found.tests[2].heterogeneity.statistic == pytest.approx(0, abs=1e-8)


def test_standard_errors_get_the_correlations_of_the_design():
    cells = [
        {"a": a, "b": b, "total": 40 * (1 + (a == 1)) * (1 + (b == 1)), "mean": a * b / 9, "sd": 1}
        for a in range(3)
        for b in range(3)
    ]
    fit = tl.interaction_test(cells=cells, parameterization="genotype", replicates=0)
    effects, errors = (
        {each.name: getattr(each, field) for each in fit.effects} for field in ("estimate", "standard_error")
    )
    study = {"model": {"form": "genotype", "effects": effects}, "standard_errors": errors}
    assert "give this study's population" in refusal(pooled, fit, study)
    twice = pooled(fit, study | {"population": {"cross": "f2"}})
    assert twice.tests[0].statistic == pytest.approx(2 * 4 * fit.tests[0].statistic, rel=0.02)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"result": FITS[1], "a": {"name": "rs9"}}, "If those are the same loci"),
        ({"result": FITS[1], "a": {"alleles": ["A", "C"]}}, "the same names as there"),
        (FITS[0], "count twice"),
        (analysed(FRAMES[1], LEVEL), "to one scale"),
        (analysed(FRAMES[1], a={"column": "rs1", "coding": "dominant"}), "three genotypes each"),
        (
            {
                "model": {"form": "g2a", "link": "logit", "effects": {"add_add": 1}},
                "standard_errors": {"add_add": 1},
            },
            "population",
        ),
        (
            {
                "model": {"form": "f2", "link": "logit", "effects": {"add_add": 1}},
                "standard_errors": {"add_a": 1},
            },
            "above 0",
        ),
        ({"job_id": "abc"}, "Give the result itself"),
    ],
)
def test_what_cannot_be_aligned_is_refused(second, cause):
    assert cause in refusal(pooled, FITS[0], second)


def test_an_allele_pair_that_reads_alike_on_both_strands_is_checked_by_its_frequency():
    first, second = ({"result": fit, "a": {"alleles": ["A", "T"]}} for fit in FITS[:2])
    assert not pooled(first, second).studies[1].flipped_a
    assert "change of strand" in refusal(pooled, first, second | {"a": {"alleles": ["T", "A"]}})
    assert [note.code for note in pooled(FITS[0], published(FITS[1])).notes] == ["assumed_alignment"]


def test_the_summary_names_heterogeneity_and_a_study_that_the_finding_rests_on():
    rng = np.random.default_rng(5)
    fits = [analysed(cohort(rng, 2000, effect)) for effect in (0.8, 0, 0)]
    found = pooled({"result": fits[0], "name": "Lone"}, *fits[1:])
    assert "The studies differ in these effects" in found.summary
    assert "depends on Lone" in found.summary
    assert found.studies[0].p_value_outlier < 1e-6 < 0.05 < found.tests[0].random_p_value
    assert found.artifact("forest.svg").count(b"<path") > 20


def test_a_search_that_found_nothing_adds_no_evidence():
    lucky = analysed(FRAMES[0], picked_from={"pair_count": 10**9})
    rng = np.random.default_rng(2)
    replications = [analysed(cohort(rng, 1000), STATUS) for _ in range(2)]
    found, alone = pooled(lucky, *replications), pooled(*replications)
    assert figures(found) == pytest.approx(figures(alone))
    assert found.tests[0].p_value >= alone.tests[0].p_value
    assert "allows for the search" in found.summary


@pytest.mark.parametrize(
    ("form", "given", "others"),
    [
        ("f_infinity", ("add_a", "add_b", "add_add"), []),
        ("noia_statistical", ("add_add",), ["add_a", "dom_a", "add_b", "dom_b"]),
        ("noia_statistical", ("add_add",), None),
    ],
)
def test_studies_that_report_one_product_pool_by_its_inverse_variance_at_any_frequencies(form, given, others):
    def studies(*effects):
        return [
            {
                "model": {"form": form, "effects": dict.fromkeys(given, 0.1) | {"add_add": effect}},
                "standard_errors": dict.fromkeys(given, 0.08),
                "full_model": others,
                "population": {"a": {"frequency": a}, "b": {"frequency": b}},
            }
            for effect, (a, b) in zip(effects, ((0.3, 0.4), (0.32, 0.41), (0.28, 0.43)), strict=True)
        ]

    found = tl.meta_analysis(studies=studies(0.4, 0.4, 0.4))
    product = next(each for each in found.effects if each.name == "add_add")
    assert (product.estimate, product.standard_error) == pytest.approx((0.4, 0.08 / 3**0.5), rel=0.01)
    assert found.tests[0].df == 1
    assert "The studies differ" in tl.meta_analysis(studies=studies(0.4, -0.4, 0)).summary


def test_parts_of_one_dataset_are_pooled_only_if_no_sample_can_be_in_two():
    frame = FRAMES[0].assign(site=np.resize(["F", "M"], 1500), age=np.arange(1500))

    def parts(*conditions):
        return pooled(*(analysed(frame, where=each and [each]) for each in conditions))

    women, young = {"column": "site", "one_of": ["F"]}, {"column": "age", "below": 800}
    assert parts(women, women | {"one_of": ["M"]}).sample_size == 1500
    assert parts(young, {"column": "age", "above": 800}).sample_size == 1499
    for overlapping in (None, women | {"one_of": ["f"]}, young):
        with pytest.raises(tl.InputError, match="count twice"):
            parts(women, overlapping)


def test_what_the_names_leave_open_is_said():
    opposite = pooled(*(analysed(FRAMES[each], STATUS | {"affected": str(each)}) for each in (0, 1)))
    assert "assumed_trait" in [note.code for note in opposite.notes]
    loci = {"a": {"name": "x", "alleles": ["A", "G"]}, "b": {"name": "y", "alleles": ["A", "T"]}}
    study = {
        "model": {"form": "f_infinity", "effects": {"add_add": 0.4}},
        "standard_errors": {"add_add": 0.1},
    }
    flipped = loci | {"b": {"name": "y", "alleles": ["T", "A"]}}
    assert "count the same alleles" in pooled(study | loci, study | flipped).summary
