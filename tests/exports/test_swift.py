"""Swift, compiled and run: the example behind exec:, and the exported target in a release build."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from rankproof.exports import Target, export_swift
from tests.exports.running import EXAMPLES

pytestmark = pytest.mark.skipif(not shutil.which("swift"), reason="Swift is not installed")
TEST_TARGET = '.testTarget(name: "RankproofTests", dependencies: ["VectorSearch"]),'


@pytest.fixture(scope="module")
def package(cli, tmp_path_factory):
    """The example with the exported target in it, under Swift 6's strict rules."""
    root = tmp_path_factory.mktemp("swift") / "package"
    shutil.copytree(EXAMPLES / "swift", root, ignore=shutil.ignore_patterns(".build"))
    manifest = (root / "Package.swift").read_text().replace("version:5.9", "version:6.0")
    (root / "Package.swift").write_text(manifest.replace("targets: [", f"targets: [{TEST_TARGET}"))
    tests = root / "Tests" / "RankproofTests"
    tests.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("SearchUnderTest.swift"), tests)
    assert cli("export", "swift", "-o", tests).returncode == 0
    command = ["swift", "test", "-c", "release", "-Xswiftc", "-warnings-as-errors"]
    done = subprocess.run(
        command,
        cwd=root,
        env=os.environ | {"RANKPROOF_OUTPUT": str(root / "audit")},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("' passed (") > 45
    return root


def run(package, variant, *tests, **variables):
    """Run the built tests again. Returns the finished process, and each test's outcome."""
    (bundle,) = (package / ".build" / "release").glob("*.xctest")
    chosen = ",".join(f"RankproofTests.{test}" for test in tests or ["RankproofTests"])
    done = subprocess.run(
        [bundle, chosen],
        env=os.environ | {"SEARCH": variant, "SWIFT_BACKTRACE": "enable=no", **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )
    return done, dict(
        re.findall(r"Test Case '\w+\.test(\w+)' (passed|failed|skipped)", done.stdout)
    )


def having(outcomes, outcome):
    return {name for name in outcomes if outcomes[name] == outcome}


def test_a_sound_float_actor_passes_with_every_capability(package):
    done, outcomes = run(package, "float")
    assert done.returncode == 0, done.stdout
    assert having(outcomes, "skipped") == {"RejectsRepeatedId"}


def test_what_a_search_lacks_is_skipped(package):
    done, outcomes = run(package, "bare")
    assert done.returncode == 0, done.stdout
    assert {"ThresholdCuts", "DeleteRemoves", "Filters"} <= having(outcomes, "skipped")
    assert outcomes["KZero"] == "passed"


def test_the_textbook_search_fails_for_each_of_its_faults(package):
    done, outcomes = run(package, "textbook")
    failed = having(outcomes, "failed")
    assert {
        "RejectsNonFinite",
        "RejectsRepeatedId",
        "Overflow",
        "NoEpsilon",
        "TiesFollowId",
    } <= failed
    assert outcomes["FindsNeighbours"] == "passed"
    assert re.search(
        r"ties-follow-id \(contract\).*\n.*\n  expected .*\n  got .*\n  upsert", done.stdout
    )


@pytest.mark.parametrize(
    ("variant", "check"),
    [
        ("asserts", "RejectsNonFinite"),
        ("stale", "UpsertReplaces"),
        ("drops-remainder", "AnyDimension"),
        ("filters-late", "Filters"),
        ("exclusive", "ThresholdIsInclusive"),
        ("tolerant", "NearTies"),
        ("finder-order", "IdOrder"),
        ("unstable-pages", "PagesJoinUp"),
        ("short-batch", "BatchEqualsSingle"),
    ],
)
def test_a_fault_fails_its_own_check(package, variant, check):
    done, outcomes = run(package, variant, f"RankproofTests/test{check}")
    assert (done.returncode, outcomes[check]) == (1, "failed")


def test_the_core_contract_lets_ties_come_in_any_order(package):
    done, outcomes = run(package, "input-order-core")
    assert (done.returncode, outcomes["TiesFollowId"]) == (0, "skipped")


def test_expected_failures_and_unexpected_passes(package):
    done, outcomes = run(package, "exclusive-expected")
    assert outcomes["ThresholdIsInclusive"] == "skipped"
    assert having(outcomes, "failed") == {"KZero"}
    assert "k-zero passes now" in done.stdout


def test_a_trap_fails_the_run_unless_its_checks_are_skipped(package):
    assert run(package, "traps")[0].returncode < 0
    assert run(package, "traps-skipped")[0].returncode == 0


@pytest.mark.parametrize(("variant", "status"), [("float", 0), ("stale", 1)])
def test_audit_reads_what_the_device_wrote(package, cli, tmp_path, variant, status):
    run(package, variant, "AuditTests", RANKPROOF_OUTPUT=str(tmp_path))
    files = ("corpus.jsonl", "queries.jsonl", "--results", "results.jsonl")
    done = cli("audit", *files, "--json", cwd=tmp_path)
    assert done.returncode == status, done.stderr
    assert (json.loads(done.stdout)["recall"] == 1) == (status == 0)


def test_the_example_passes_check(package, cli):
    done = cli("check", f"exec:{package}/.build/release/search-engine", "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "pass")


def test_the_faulty_example_fails_check(package, cli):
    wanted = ["rejects-non-finite", "overflow", "no-epsilon", "ties-follow-id"]
    only = [word for check_id in wanted for word in ("--only", check_id)]
    done = cli("check", f"exec:{package}/.build/release/search-engine --faulty", "--json", *only)
    failed = {
        check["id"] for check in json.loads(done.stdout)["checks"] if check["status"] == "fail"
    }
    assert (done.returncode, failed) == (1, set(wanted))


def test_a_fresh_export_compiles_and_fails_until_a_search_is_connected(tmp_path):
    export_swift(tmp_path / "Tests" / "RankproofTests", Target("l2", dim=384, integer_ids=True))
    (tmp_path / "Package.swift").write_text(
        "// swift-tools-version:5.9\nimport PackageDescription\n"
        'let package = Package(name: "App", targets: [.testTarget(name: "RankproofTests")])\n'
    )
    command = ["swift", "test", "--filter", "testAnswersASearch"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 1
    assert "No search is connected yet" in done.stdout, done.stdout + done.stderr
