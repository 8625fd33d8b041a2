import subprocess

import numpy as np
import pytest

from rankproof import InvalidInput
from rankproof.engines.secrets import public_options, redact
from rankproof.runs.evidence import digest, environment
from rankproof.runs.folder import new_run, open_run


def test_a_run_appears_whole_and_is_never_overwritten(tmp_path):
    with new_run(tmp_path / "run", "check") as folder:
        (folder / "data").write_text("first")
        assert not (tmp_path / "run").exists()
    with pytest.raises(InvalidInput, match="never overwritten"), new_run(tmp_path / "run", "check"):
        pass
    assert (open_run(tmp_path / "run", "check") / "data").read_text() == "first"


def test_an_interrupted_run_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_run(tmp_path / "run", "check"):
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ('{"format": 2, "kind": "check"}', "format 2"),
        ('{"format": 1, "kind": "audit"}', "saved by 'audit'"),
        ("[", "can't be read"),
    ],
)
def test_a_foreign_run_is_refused(tmp_path, manifest, message):
    (tmp_path / "run.json").write_text(manifest)
    with pytest.raises(InvalidInput, match=message):
        open_run(tmp_path, "check")


def test_evidence_names_the_commit_and_whether_it_is_dirty(tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    assert environment(tmp_path).commit is None
    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    clean = environment(tmp_path)
    (tmp_path / "search.py").touch()
    assert (clean.commit, clean.dirty) == (git("rev-parse", "HEAD"), False)
    assert environment(tmp_path).dirty is True


def test_a_digest_follows_values_and_shape_but_not_memory_order():
    rows = np.arange(12.0).reshape(3, 4)
    assert digest([rows]) == digest([np.asfortranarray(rows)])
    assert len({digest([rows]), digest([rows.reshape(4, 3)]), digest([rows + 1])}) == 3


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:hunter2@db/x",
        "redis://:hunter2@db",
        "https://hunter2@db",
        "host=db password=hunter2 user=me",
        "host=db password='a hunter2'",
        "https://db/?api_key=hunter2&x=1",
        "exec:./search --api-token hunter2",
        "{'token': 'hunter2'}",
        "Authorization: Bearer hunter2hunter2",
    ],
)
def test_credentials_are_known_by_their_place(text):
    assert "hunter2" not in redact(text)


def test_credentials_are_known_by_value_once_seen(monkeypatch):
    monkeypatch.setenv("VECTOR_DB_TOKEN", "from-the-environment")
    options = {"url": "redis://me:q7zz w8yy@k9xx@db:1", "api_key": "sk-77", "tokenizer": "bert"}
    shown = str(public_options(options)) + redact("k9xx@db sk-77 from-the-environment")
    assert "bert" in shown
    assert not [part for part in ("q7zz", "w8yy", "k9xx", "sk-77", "from-the") if part in shown]
