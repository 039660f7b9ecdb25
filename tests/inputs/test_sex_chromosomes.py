"""Which markers are taken not to be autosomal."""

import numpy as np
import pytest

import twolocus as tl
from tests.inputs.reading import text, upload
from twolocus.engine.data.sex import is_hemizygous

SIZE = 120
MALE = np.arange(SIZE) % 2 == 0
TRAIT = {"column": "PHENOTYPE", "type": "quantitative"}


def set_apart(chromosomes, hemizygous=(), *, haploid=(), sexed=True, each=1, **options):
    """The chromosomes whose markers a scan skips, or tests only within a sex."""
    rng, places = np.random.default_rng(5), np.repeat(chromosomes, each).tolist()
    alleles = rng.choice(["A", "G"], (SIZE, len(places), 2))
    for index, chromosome in enumerate(places):
        if chromosome in hemizygous:
            alleles[MALE, index, 1] = alleles[MALE, index, 0]
        if chromosome in haploid:
            alleles[:, index, 1] = alleles[:, index, 0]
    ped = (["f", n, 0, 0, sexed * (2 - MALE[n]), rng.normal(), *alleles[n].ravel()] for n in range(SIZE))
    files = {"s.ped": text(ped, " "), "s.map": text(([c, f"m{n}", 0, n] for n, c in enumerate(places)), " ")}
    scan = tl.scan_pairs(upload(files, **options), trait=TRAIT, replicates=0, top=10_000)
    pooled = {name for pair in scan.pairs if not pair.within for name in (pair.a, pair.b)}
    apart = {name for pair in scan.pairs if pair.within for name in (pair.a, pair.b)} - pooled
    return {
        places[int(name[1:])]
        for name in apart | {m.name for m in scan.skipped_markers if m.reason == "not_autosomal"}
    }


@pytest.mark.parametrize("sexed", [True, False])
@pytest.mark.parametrize("autosomes", [19, 22, 26, 29, 31, 38])
def test_x_follows_the_autosomes_of_each_species(autosomes, sexed):
    x = autosomes + 1
    assert set_apart(range(1, x + 1), [x], sexed=sexed) == {x}


@pytest.mark.parametrize("last", [12, 19, 20, 22, 27, 29, 31, 38])
def test_a_map_of_autosomes_has_no_x(last):
    assert set_apart(range(1, last + 1), sexed=False) == set()


@pytest.mark.parametrize("last", [20, 25, 26])
@pytest.mark.parametrize("sexed", [True, False])
def test_the_calls_clear_a_number_that_is_x_in_another_species(last, sexed):
    assert set_apart([1, *range(19, last + 1)], sexed=sexed, each=6) == set()


def test_the_calls_show_x_under_any_number():
    assert set_apart([1, 2, 18, 19], [19]) == {19}
    assert set_apart([1, 2, 3], [3]) == {3}


def test_a_species_settles_the_numbers():
    assert set_apart([1, 2, 21], sexed=False, species="Rat") == {21}
    assert set_apart([1, 2, 23, 24], species="cattle") == set()
    assert set_apart([1, 2, 23, 24], species="other") == set()
    assert set_apart([1, 2, 23, 24, 25], sexed=False) == {23, 24}


def test_accessions_and_roman_numerals():
    assert set_apart(["NC_000067.7", "NC_000068.8", "NC_000086.8"]) == {"NC_000086.8"}
    assert set_apart(["chrI", "chrIX", "chrX", "chrM"]) == {"chrM"}
    assert set_apart(["I", "II", "V", "X"]) == {"X"}


@pytest.mark.parametrize("frequency", [0.02, 0.1, 0.5])
def test_an_autosomal_marker_is_hardly_ever_taken_for_x_by_its_calls(frequency):
    calls = np.random.default_rng(2).binomial(2, frequency, (5000, SIZE))
    assert sum(is_hemizygous(each, MALE.astype(np.int8)) for each in calls) <= 1


def test_a_plain_table_shows_x_through_its_sex_column():
    rng = np.random.default_rng(1)
    x = np.where(MALE, 2 * rng.integers(0, 2, SIZE), rng.integers(0, 3, SIZE))
    body = zip(np.where(MALE, "male", "F"), x, rng.integers(0, 3, SIZE), rng.normal(size=SIZE), strict=True)
    dataset = upload({"t.csv": text([["Sex", "a", "b", "PHENOTYPE"], *body])})
    fields = {"a": "a", "b": "b", "trait": TRAIT, "replicates": 0}
    assert tl.interaction_test(dataset, **fields).genotyping.x_within == ["Sex=male", "Sex=F"]
    assert (
        tl.interaction_test(dataset, where=[{"column": "sex", "one_of": ["f"]}], **fields).sample_size == 60
    )


def test_y_and_mt_may_follow_x():
    assert set_apart([1, 19, 20, 21], [20], haploid=[21], sexed=False) == {20, 21}
    assert set_apart([1, 29, 30, 31, 32, 33], [30], haploid=[31, 33], sexed=False) == {30, 31, 33}


def test_the_human_23_is_x_beside_other_names():
    assert set_apart(["1", "2", "23", "X", "99"], ["23", "X"], sexed=False) == {"23", "X"}
