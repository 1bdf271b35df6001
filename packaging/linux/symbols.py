"""Checks that the binaries under a folder ask no more of a host than RHEL 8 has: `symbols.py FOLDER`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from products import GLIBC, SYSTEMD
from tools import run

CEILINGS = {"GLIBC": GLIBC, "LIBSYSTEMD": SYSTEMD, "GLIBCXX": "3.4.25", "CXXABI": "1.3.11", "GCC": "7.0.0"}
# An older libsystemd reads a newer journal as empty, without an error, so that one above all is the host's.
OF_THE_HOST = re.compile(
    r"(lib(c|m|dl|rt|util|pthread|resolv|gcc_s|stdc\+\+|systemd)|ld-linux[-\w]*)\.so\.\d+"
)


def binaries(folder: Path) -> list[Path]:
    def is_elf(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not path.is_symlink() and is_elf(path)
    ]


def needed(binary: Path) -> list[str]:
    return re.findall(r"^ +NEEDED +(\S+)", run("objdump", "-p", binary), re.MULTILINE)


def check(folder: Path) -> str:
    """The highest version of each family that is asked for. Ends the build if anything is amiss."""
    found = binaries(folder)
    bundled = {path.name for path in found}
    highest: dict[str, str] = {}
    problems = [f"{name} must be the host's own" for name in bundled if OF_THE_HOST.fullmatch(name)]
    for path in found:
        problems += [
            f"{path} needs {name}, which is neither bundled nor on every host"
            for name in needed(path)
            if name not in bundled and not OF_THE_HOST.fullmatch(name)
        ]
        for family, version in _versions(path):
            highest[family] = max(highest.get(family, version), version, key=_order)
            if _order(version) > _order(CEILINGS[family]):
                problems.append(f"{path} needs {family}_{version}, above {CEILINGS[family]}")
    if problems:
        sys.exit("\n".join(problems))
    return " ".join(f"{family}_{version}" for family, version in sorted(highest.items()))


def _versions(binary: Path) -> Iterator[tuple[str, str]]:
    references = run("objdump", "-p", binary).partition("Version References:")[2]
    yield from re.findall(rf" ({'|'.join(CEILINGS)})_(\S+)$", references, re.MULTILINE)


def _order(version: str) -> list[int]:
    """A version that is a word, such as ABI_DT_RELR, is newer than any ceiling."""
    return [int(part) if part.isdecimal() else sys.maxsize for part in version.split(".")]


if __name__ == "__main__":
    print(check(Path(sys.argv[1])))
