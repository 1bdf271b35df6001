"""Writes the exported rule folder, and touches nothing in it that an export did not put there."""

from pathlib import Path, PurePosixPath

import msgspec

from sentinel_shared.errors import Refusal
from sentinel_shared.knowledge import RuleFolder

# Lists the files of the last export. It is hidden, so that agents do not load it as rules.
MANIFEST = ".sentinel-export.json"


def write_folder(folder: Path, exported: RuleFolder) -> list[str]:
    """Returns the names of the files that were removed, such as those of retired rules."""
    earlier = _earlier(folder)
    paths = {name: _inside(folder, name) for name in [*earlier, *exported.files]}
    for name, text in exported.files.items():
        if name not in earlier and paths[name].exists() and paths[name].read_bytes() != text.encode():
            raise Refusal(f"{paths[name]} is not from an export, and differs; move it, or export elsewhere")
    # List the files before writing them, so that an interrupted export can be run again.
    _replace(folder / MANIFEST, msgspec.json.encode(sorted(paths)))
    for name, text in exported.files.items():
        _replace(paths[name], text.encode())
    removed = sorted(set(earlier) - exported.files.keys())
    for name in removed:
        paths[name].unlink(missing_ok=True)
    _replace(folder / MANIFEST, msgspec.json.encode(sorted(exported.files)))
    return removed


def _earlier(folder: Path) -> list[str]:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=list[str])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError:
        raise Refusal(f"{folder / MANIFEST} is damaged; export into a new folder") from None


def _inside(folder: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or path.suffix.lower() not in (".yaml", ".yml"):
        raise Refusal(f"{name!r} is not a rule file inside the folder; nothing was written")
    return folder / path


def _replace(path: Path, content: bytes) -> None:
    """Replaces the file atomically, so that anyone copying the folder gets a whole file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)
