"""Reads the installed source around a traceback's frames, as evidence for the model."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from sentinel_launch.secrecy import Secrets
from sentinel_shared.documents import read_text
from sentinel_shared.errors import Refusal
from sentinel_shared.failures import Frame
from sentinel_shared.launch.questions import MAX_EXCERPT, MAX_EXCERPTS, Excerpt
from sentinel_shared.launch.records import MAX_LINE

_BEFORE, _AFTER = 8, 3
_INSTALLED = ("site-packages", "dist-packages")


def excerpts(frames: Sequence[Frame], engines_folder: str, secrets: Secrets) -> tuple[Excerpt, ...]:
    """Innermost frame first. A log can name any file, so only modules of installed packages are read."""
    found = []
    for frame in reversed(frames[-MAX_EXCERPTS:]):
        name, source = Path(frame.file).name, ""
        try:
            path = Path(frame.file).resolve()
            if (module := _installed(path, engines_folder)) and path.suffix == ".py" and path.is_file():
                name, source = str(module), _around(read_text(path).split("\n"), frame.line)
        except (OSError, ValueError, RuntimeError, Refusal):
            pass
        place = secrets.masked(f"{name}:{frame.line} in {frame.function}", MAX_LINE)
        found.append(Excerpt(place, secrets.masked(source, MAX_EXCERPT)))
    return tuple(found)


def _installed(path: Path, engines_folder: str) -> Path | None:
    roots = (one for one in path.parents if one.name in _INSTALLED)
    engine = Path(engines_folder, "vllm").resolve()
    root = engine.parent if engines_folder and path.is_relative_to(engine) else next(roots, None)
    return path.relative_to(root) if root else None


def _around(lines: list[str], number: int) -> str:
    """Numbers the lines around `number`. If they do not fit, the earliest are dropped."""
    first = max(number - _BEFORE, 1)
    shown = textwrap.dedent("\n".join(lines[first - 1 : number + _AFTER])).split("\n")
    numbered = [f"{place}: {line[:160]}" for place, line in enumerate(shown, first) if line.strip()]
    while sum(map(len, numbered)) + len(numbered) > MAX_EXCERPT:
        del numbered[0]
    return "\n".join(numbered)
