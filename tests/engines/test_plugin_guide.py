"""The adapter in docs/adapters.md, registered as the page says."""

import json
import os
import re
import tomllib
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "adapters.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_guides_adapter_is_found_by_its_entry_point(tmp_path, cli):
    assert len(block("python").splitlines()) <= 32
    (tmp_path / "rankproof_kdtree.py").write_text(block("python"))
    ((group, points),) = tomllib.loads(block("toml"))["project"]["entry-points"].items()
    installed = tmp_path / "rankproof_kdtree-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: rankproof-kdtree\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (installed / "entry_points.txt").write_text("\n".join(lines))

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = cli("check", "kdtree", "-O", "leafsize=32", "--json", env=environment)
    report = json.loads(done.stdout)
    statuses = {check["id"]: check["status"] for check in report["checks"]}
    assert report["evidence"]["engine"]["metric"] == "l2"
    assert (statuses["finds-neighbours"], statuses["ties-follow-id"]) == ("pass", "fail")
