"""Builds the sdist, the wheel from that, and from the wheel a deb and an rpm of agent and aggregator."""

import os
import re
import shutil
import sys
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import bundle
import formats
import symbols
from products import PRODUCTS, SOURCE, Product
from sentinel_shared import __version__
from tools import run

_TOOLS = ("micromamba", "dpkg-deb", "rpmbuild", "gcc", "pkg-config", "objdump", "strip")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PRODUCTS, help="build just this one")
    parser.add_argument("--release", default="1", help="raise it to ship the same version again (default: 1)")
    parser.add_argument("--out", type=Path, default=SOURCE / "dist", metavar="FOLDER")
    arguments = parser.parse_args()
    if not re.fullmatch(r"\d[A-Za-z0-9.]*", arguments.release):
        parser.error("a release is a number, which letters and dots may follow")
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        sys.exit(f"not found: {', '.join(missing)}; docs/install.md says what a build needs")
    os.umask(0o022)
    out = arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    wheel = _wheel(out)
    for product in [PRODUCTS[arguments.only]] if arguments.only else PRODUCTS.values():
        _packages(product, wheel, arguments.release, out)


def _wheel(out: Path) -> Path:
    """By way of the sdist, so that a file which that leaves out is missed here and not by a user."""
    sdist, wheel = (out / f"node_sentinel-{__version__}{end}" for end in (".tar.gz", "-py3-none-any.whl"))
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", out, folder=SOURCE)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", out, sdist)
    _announce(sdist)
    _announce(wheel)
    return wheel


def _packages(product: Product, wheel: Path, release: str, out: Path) -> None:
    with TemporaryDirectory(prefix="node-sentinel-") as folder, ThreadPoolExecutor() as pool:
        scratch, tree = Path(folder), Path(folder, "tree")
        bundle.lay_out(product, wheel, tree, scratch)
        needs = symbols.check(tree)
        packing = [
            pool.submit(pack, product, tree, __version__, release, scratch, out)
            for pack in (formats.deb, formats.rpm)
        ]
        for package in packing:
            _announce(package.result(), needs)


def _announce(path: Path, note: str = "") -> None:
    print(f"{path.name:50} {path.stat().st_size / 1e6:5.1f} MB  {note}".rstrip(), flush=True)


if __name__ == "__main__":
    main()
