import pytest

from rankproof import SetupError
from rankproof.exports.folder import UNSEALED, write_files


def export(folder, body):
    generated = dict.fromkeys(("a", "b"), f"// {UNSEALED}\n{body}\n")
    return [path.name for path in write_files(folder, generated, {"yours": body})]


def test_generated_files_are_renewed_and_the_users_file_is_kept(tmp_path):
    assert export(tmp_path, "old") == ["a", "b", "yours"]
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes().replace(b"\n", b"\r\n"))
    assert export(tmp_path, "new") == ["a", "b"]
    assert (tmp_path / "a").read_text().endswith("new\n")
    assert (tmp_path / "yours").read_text() == "old"


@pytest.mark.parametrize(
    "edit", [lambda old: old + b"// mine", lambda _: b"\xff mine", lambda _: b""]
)
def test_an_edit_stops_the_whole_export(tmp_path, edit):
    export(tmp_path, "old")
    (tmp_path / "b").write_bytes(edit((tmp_path / "b").read_bytes()))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SetupError, match="b: edited"):
        export(tmp_path, "new")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="needs a folder"):
        export(tmp_path / "file", "new")
