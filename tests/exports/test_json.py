import subprocess
import sys

import pytest

import rankproof as rp
from rankproof.checks import CHECKS
from tests.checks.path_mutants import AMONG_A_CROWD, MUTANTS
from tests.checks.sound import SOUND
from tests.exports.running import EXAMPLES, failures, suite

LIVE_ONLY = {
    "precision-is-declared",
    "ties-are-stable",
    "data-matches-exact",
    "data-ties-follow-id",
}
BELOW_FLOAT32 = ["sorts-in-float32", "snaps-to-zero", "tiny-is-zero", "finite-by-sum"]
NEED_LIVE_CALLS = [
    *AMONG_A_CROWD,
    *("SealedRowsKeepTheirVector", "damages-the-query", "EmptyAnswersGoLast", "LastPageRepeats"),
]


def target_of(engine):
    target = {
        key: getattr(engine, key) for key in ("metric", "dim", "precision") if hasattr(engine, key)
    }
    return target | ({"integer_ids": True} if getattr(engine, "id_type", None) == "int" else {})


@pytest.mark.parametrize(
    "name",
    [
        "recipe",
        "backwards",
        "blas32",
        "sequential32",
        "float16",
        "dot",
        "l2",
        "store",
        "lazy-store",
        "fixed-dim",
    ],
)
def test_a_sound_engine_passes(name):
    assert failures(SOUND[name], **target_of(SOUND[name])) == {}


def test_a_sound_engine_passes_in_few_dimensions():
    assert failures(SOUND["sequential32"], dim=3) == {}


def test_the_exact_search_passes_at_float64():
    assert failures(rp.search, precision="float64") == {}


def test_nearly_every_mutant_of_the_live_suite_is_caught():
    missed, tried = [], 0
    for name, mutant in MUTANTS.items():
        engine = mutant.make()
        if hasattr(engine, "scale") or hasattr(engine, "approximate"):
            continue
        if name in (*BELOW_FLOAT32, *NEED_LIVE_CALLS):
            continue
        tried += 1
        target = target_of(engine)
        if not (failures(engine, mutant.check, **target) or failures(mutant.make(), **target)):
            missed.append(name)
    assert tried > 110
    # These need one inexact tie in 1,000, a float64 step, or the same list object twice.
    assert set(missed) <= {"rare-tie-swap", "threshold-slack", "caches-by-identity"}


def test_a_refused_write_must_spare_the_earlier_rows():
    assert failures(MUTANTS["ResetsOnAnotherDimension"].make(), "survives-bad-input")


@pytest.mark.parametrize("name", BELOW_FLOAT32)
def test_float64_cases_catch_what_float32_noise_would_hide(name):
    assert failures(MUTANTS[name].make(), MUTANTS[name].check, precision="float64")


@pytest.mark.parametrize("name", ["input-order-ties", "exclusive", "zero-scores-zero", "no-clamp"])
def test_a_breach_of_the_contract_fails_no_result_check(name):
    kinds = {check["id"]: check["kind"] for check in suite()["checks"]}
    assert {kinds[check_id] for check_id in failures(MUTANTS[name].make())} == {"contract"}


def test_an_engine_that_refuses_everything_fails():
    def refuse(*_, **__):
        raise ValueError

    assert {"answers-a-search", "k-zero", "rejects-non-finite"} <= failures(refuse).keys()


def test_ids_and_kinds_are_those_of_check():
    exported = {check["id"]: check["kind"] for check in suite()["checks"] if check["cases"]}
    assert exported == {check.id: check.kind for check in CHECKS if check.id not in LIVE_ONLY}


def test_the_command_and_the_example_runner(cli, tmp_path):
    assert cli("export", "json", "-o", tmp_path / "new" / "cases").returncode == 0
    (tmp_path / "faulty.py").write_text("def search(query, items, k, threshold=-1): return []")
    command = [sys.executable, EXAMPLES / "run_cases.py", tmp_path / "new/cases/cases.json"]
    for engine, status in ((EXAMPLES / "search.py", 0), (tmp_path / "faulty.py", 1)):
        assert subprocess.run([*command, f"{engine}:search"]).returncode == status


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--dim", "0"], "dim: 0"),
        (["--dim", "16385"], "16,384"),
        (["--precision", "x"], "precision"),
    ],
)
def test_bad_options(cli, tmp_path, arguments, words):
    done = cli("export", "json", "-o", tmp_path / "out", *arguments)
    assert (done.returncode, words in done.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
