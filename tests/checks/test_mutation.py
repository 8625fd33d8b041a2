"""Every faulty engine fails for the right reason, and no sound one fails."""

from functools import partial

import pytest

import rankproof as rp
from rankproof.checks import CHECKS
from rankproof.reports.check_text import check_lines
from tests.checks.path_mutants import MUTANTS
from tests.checks.sound import SOUND

check = partial(rp.check, rehearse=False)  # None of these engines can crash.
# One from each family of conventions, which are the ones that could spill into a wrong result.
CONVENTIONS = [
    *("reversed-ties", "exclusive", "no-clamp", "pads", "k-over-count", "k-zero-is-all"),
    *("zips-ragged", "zero-scores-zero", "repeated-id", "tiny-is-zero"),
]


@pytest.mark.parametrize("name", MUTANTS)
def test_a_faulty_engine_fails_for_the_right_reason(name):
    mutant = MUTANTS[name]
    report = check(mutant.make(), only=mutant.check)
    assert report.verdict == "fail"
    assert report[mutant.check].witness.fault in mutant.faults


@pytest.mark.parametrize(("seed", "name"), list(enumerate([*SOUND, "recipe", "blas32"])))
def test_a_sound_engine_passes(seed, name):
    report = check(SOUND[name], seed=seed)
    assert report.verdict == "pass", "\n".join(check_lines(report))


@pytest.mark.parametrize("name", CONVENTIONS)
def test_a_convention_passes_the_core_contract(name):
    report = check(MUTANTS[name].make(), contract="core")
    assert report[MUTANTS[name].check].status == "fail"
    assert report.verdict == "pass", "\n".join(check_lines(report))


def test_every_check_can_fail():
    tested_on_data = {"data-matches-exact", "data-ties-follow-id"}
    failed = {mutant.check for mutant in MUTANTS.values()}
    assert failed | tested_on_data == {one.id for one in CHECKS}


@pytest.mark.parametrize(
    ("name", "items", "dim"),
    [("stable-ties", 2, 2), ("drops-simd-tail", 1, 17), ("drops-last-block", 257, 2)],
)
def test_a_witness_is_as_small_as_the_fault_allows(name, items, dim):
    mutant = MUTANTS[name]
    witness = check(mutant.make(), only=mutant.check)[mutant.check].witness
    assert [(step.call, step.count) for step in witness.steps] == [("upsert", items), ("search", 1)]
    assert witness.dim == dim


@pytest.mark.parametrize(
    "name", ["naive-norm", "comparator-1e-6", "cuts-before-ties", "k-plus-one"]
)
def test_a_witness_reproduces_without_rankproof(name):
    mutant = MUTANTS[name]
    witness = check(mutant.make(), only=mutant.check)[mutant.check].witness
    write, search = witness.steps
    assert rp.search(search.query, write.items, search.k) == witness.expected
    assert mutant.make()(search.query, write.items, search.k) == witness.observed
    assert witness.observed != witness.expected


def test_a_witness_keeps_an_id_that_was_never_written():
    engine = MUTANTS["DeletionStopsAtAnAbsentId"].make()
    witness = check(engine, only="delete-removes")["delete-removes"].witness
    calls = [(step.call, step.count) for step in witness.steps]
    assert calls == [("upsert", 1), ("delete", 2), ("search", 1)]


def test_a_low_recall_keeps_its_figure_and_gets_a_small_witness():
    witness = check(MUTANTS["FortyRowsAtMost"].make(), only="large-k")["large-k"].witness
    write, search = witness.steps
    assert "at k=100 is 0.3" in witness.message or "at k=100 is 0.4" in witness.message
    assert 40 < search.k == write.count < 100
