"""exec: engines behind the real commands."""

import json

import pytest

from tests.process.test_process import PROGRAM, survivors


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("function hang search", "no reply within 2 s"),
        ("store exit upsert", "last words"),
        ("function banner hello", "Loading the model"),
        ("function signal hello", "signal 9"),
        ("function null search", "wrong form"),
    ],
)
def test_check_reports_a_breakdown_as_a_failure(cli, tmp_path, arguments, words):
    options = ["--timeout", 2, "--only", "answers-a-search", "-O", f"pids={tmp_path}/pids"]
    done = cli("check", f"exec:{PROGRAM} {arguments}", *options, "--json")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    (result,) = json.loads(done.stdout)["checks"]
    assert words in result["witness"]["message"]
    assert not survivors(tmp_path / "pids")


def test_audit_reads_a_read_only_engine(cli, tmp_path):
    rows = [json.dumps({"id": n, "vector": [n, 1]}) for n in range(5)]
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    files = ["rows.jsonl", "rows.jsonl", "-k", 3, "--engine"]
    done = cli("audit", *files, f"exec:{PROGRAM} read-only", "--json", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["recall"]) == (0, 1)
    broken = cli("audit", *files, f"exec:{PROGRAM} read-only signal search", cwd=tmp_path)
    assert broken.returncode == 2 and "signal 9" in broken.stderr
    assert "Traceback" not in broken.stderr
