"""A cross's markers as chromosomes, and the chances of the genotypes along them."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import twolocus as tl
from tests.crosses import QUANTITATIVE, cross_of, simulated
from tests.inputs.reading import refusal, upload
from tests.plink import write_bed
from twolocus.engine.data.crosses.meiosis import ERROR_RATE, Chromosome

PAIR = {"a": "1_1", "b": "2_2", "trait": QUANTITATIVE}


def gappy(kind="f2", seed=1, **layout):
    rng = np.random.default_rng(seed)
    cross = simulated(rng, kind, **layout)
    return cross.with_traits(y=cross.traits.y + 0.4 * cross["1_1"] * cross["2_2"]).at_random(rng, 0.2)


def lod(data, **fields):
    return tl.interaction_test(data, **PAIR | fields).tests[0].lod


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([0, 1, 2, 4, 3, 6]), min_size=4, max_size=4),
    st.lists(st.floats(0.1, 60), min_size=3, max_size=3),
)
def test_an_f2_s_chances_are_those_of_every_pair_of_gametes(calls, gaps):
    fractions, expected = (1 - np.exp(-2 * np.array(gaps) / 100)) / 2, np.zeros((3, 3))
    for gametes in map(np.array, product(product((0, 1), repeat=4), repeat=2)):
        chance, copies = np.where(np.diff(gametes), fractions, 1 - fractions).prod(), gametes.sum(axis=0)
        for call, truth in zip(calls, copies, strict=True):
            read_as = np.where(np.arange(3) == truth, 1 - ERROR_RATE, ERROR_RATE / 2)
            chance *= sum(read_as[genotype] for genotype in range(3) if call >> genotype & 1) if call else 1
        expected[copies[0], copies[2]] += chance
    places, masks = np.append(0, np.cumsum(gaps)), np.array(calls, np.uint8)[:, None]
    chain = Chromosome("1", "f2", [], places, masks, np.arange(3)[None], np.zeros(1, int)).chain()
    assert_allclose(chain.joint(0, 2)[..., 0], expected / expected.sum(), atol=1e-12)
    assert_allclose(chain.chances[2, :, 0], expected.sum(axis=0) / expected.sum(), atol=1e-12)


@pytest.mark.parametrize("kind", ["f2", "backcross", "dh", "riself", "risib"])
def test_the_kind_of_cross_is_read_from_its_codes_and_its_crossovers(kind):
    assert (
        tl.interaction_test(gappy(kind, chromosomes=4, markers=8).dataset(), **PAIR).genotyping.cross == kind
    )


@pytest.mark.parametrize(("kind", "design"), [("f2", "backcross"), ("backcross", "f2"), ("riself", "f2")])
def test_a_design_that_the_calls_contradict_is_refused(kind, design):
    assert "does not suit" in refusal(lod, gappy(kind).dataset(), design=design)


@pytest.mark.parametrize(
    "spelling",
    [
        {"A": "1", "H": "2", "B": "3", "C": "5", "D": "4"},
        {"A": "SS", "H": "SB", "B": "BB", "C": "not SS", "D": "not BB"},
        {"A": "AA", "H": "Aa", "B": "aa", "C": "a-", "D": "A-"},
    ],
)
def test_partial_calls_count_in_any_spelling(spelling):
    cross = gappy()
    cross.calls.loc[::2, "1_1"] = cross.calls["1_1"].replace({"H": "C", "B": "C"})
    cross.calls.loc[::2, "2_1"] = cross.calls["2_1"].replace({"H": "D", "A": "D"})
    expected, blanked = lod(cross.dataset()), lod(cross.spelt({"C": "-", "D": "-"}).dataset())
    assert lod(cross.spelt(spelling).dataset()) == pytest.approx(expected, abs=1e-6)
    assert abs(blanked - expected) > 1e-3


def qtl2(cross, control):
    traits = cross.traits.rename(columns={"sex": "s", "pgm": "d"}).rename_axis("id")
    files = {
        "g.csv": cross.spelt({"C": "carrier"}).calls.rename_axis("id").to_csv(),
        "p.csv": traits.to_csv(),
        "m.csv": cross.markers.set_axis(["chr", "pos"], axis=1).rename_axis("marker").to_csv(),
    }
    codes = "genotypes: {A: 1, H: 2, B: 3, carrier: 5}\n"
    return upload(files | {"c.yaml": f"geno: g.csv\npheno: p.csv\ngmap: m.csv\nx_chr: X\n{codes}{control}"})


def test_a_qtl2_cross_has_its_partial_calls_its_sexes_and_its_directions():
    cross = gappy(x=True, directions=2)
    cross.calls.loc[::2, "1_1"] = cross.calls["1_1"].replace({"H": "C", "B": "C"})
    dataset = qtl2(cross, "crosstype: f2\nsex: {covar: s, f: female, m: male}\ncross_info: {covar: d}")
    assert lod(dataset, b="X_2") == pytest.approx(lod(cross.dataset(), b="X_2"))
    assert len(tl.interaction_test(dataset, **PAIR | {"b": "X_2"}).genotyping.x_within) == 3


@pytest.mark.parametrize("kind", ["f2", "backcross", "riself"])
def test_plink_s_alleles_are_phased_and_its_map_is_estimated(tmp_path, kind):
    cross = gappy(kind, size=600, chromosomes=2, markers=6)
    calls = np.where(cross.calls == "-", -1, cross.copies).T
    calls[::2] = np.where(calls[::2] < 0, -1, 2 - calls[::2])
    write_bed(prefix := tmp_path / "s", calls, cross.traits.y)
    rows = cross.markers.itertuples()
    prefix.with_suffix(".bim").write_text(
        "".join(f"{c} {name} 0 {round(2e6 * at) + 1} G A\n" for name, c, at in rows)
    )
    dataset, trait = tl.read(prefix.with_suffix(".bed")), {"column": "PHENOTYPE", "type": "quantitative"}
    assert lod(dataset, trait=trait, design=kind) == pytest.approx(
        lod(cross.dataset(), design=kind), rel=0.03
    )
    scan = tl.scan_pairs(dataset, trait=trait, design=kind, replicates=0)
    assert "map_estimated" in [note.code for note in scan.notes]
    assert_allclose(
        [each.centimorgans for each in scan.single_loci], cross.markers[1].astype(float), rtol=0.2, atol=2
    )


def test_x_has_two_genotypes_in_each_sex_and_direction():
    cross = gappy(x=True, directions=2)
    x = cross_of(cross.dataset()).chromosomes[-1]
    assert sorted(x.genotypes.tolist()) == [[0, 1], [0, 2], [1, 2]]
    called = cross.calls["X_0"] != "-"
    assert (x.locus_at(0).codes[called] == cross["X_0"][called]).all()


@pytest.mark.parametrize(("dropped", "words"), [("pgm", "direction"), ("sex", "not autosomal")])
def test_x_is_refused_without_what_it_needs(dropped, words):
    cross = gappy(x=True, directions=2)
    cross.traits.drop(columns=dropped, inplace=True)
    assert words in refusal(lod, cross.dataset(), b="X_2")
    skipped = tl.scan_pairs(cross.dataset(), trait=QUANTITATIVE, replicates=0).skipped_markers
    assert {each.name for each in skipped if each.reason == "not_autosomal"} == {
        f"X_{place}" for place in range(5)
    }


def test_a_position_is_a_locus():
    cross = gappy()
    at_marker = f"chr1 @ {cross.markers.loc['1_1', 1]} cM"
    assert lod(cross.dataset(), a=at_marker) == pytest.approx(lod(cross.dataset()), abs=1e-4)
    assert "lie from 0 to" in refusal(lod, cross.dataset(), a="1@400")
    assert "The map has the chromosomes" in refusal(lod, cross.dataset(), a="9@10")
    assert "needs the map of a cross" in refusal(lod, cross.table(), a="1@10")
