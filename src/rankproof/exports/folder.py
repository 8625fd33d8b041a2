"""Write generated files without ever losing an edit.

Each file carries a digest of its own text, so one that was changed by hand gives itself away.
"""

import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from rankproof.contract import SetupError
from rankproof.files import atomic_write

UNSEALED = "sha256:" + "0" * 64
"""Where a generated text wants its digest."""
_SEAL = re.compile("sha256:[0-9a-f]{64}")


def write_files(
    folder: Path, generated: Mapping[str, str], starters: Mapping[str, str]
) -> list[Path]:
    """Write `generated` files afresh, and `starters` only where absent. Return those written."""
    if folder.exists() and not folder.is_dir():
        raise SetupError(f"{folder} is a file. The export needs a folder.")
    edited = [str(folder / name) for name in generated if _is_edited(folder / name)]
    if edited:
        raise SetupError(
            f"{', '.join(edited)}: edited, or not written by rankproof, so nothing was exported. "
            "Move or delete what is in the way, or choose another folder."
        )
    texts = {folder / name: _sealed(text) for name, text in generated.items()}
    texts |= {
        folder / name: text for name, text in starters.items() if not (folder / name).exists()
    }
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        with atomic_write(path) as temporary:
            temporary.write_text(text, encoding="utf-8", newline="\n")
    return list(texts)


def _sealed(text: str) -> str:
    digest = sha256(_SEAL.sub(UNSEALED, text, count=1).encode()).hexdigest()
    return _SEAL.sub(f"sha256:{digest}", text, count=1)


def _is_edited(path: Path) -> bool:
    if not path.exists():
        return False
    text = path.read_text(encoding="utf-8", errors="replace")  # Git may have changed the newlines.
    return not _SEAL.search(text) or _sealed(text) != text
