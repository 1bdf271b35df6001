"""Packs a tree of files as a deb and as an rpm."""

import hashlib
import platform
import shutil
from pathlib import Path

from products import GLIBC, HERE, SYSTEMD, Product
from tools import run, write

_DESCRIPTION = "Part of Node Sentinel, which triages GPU faults. It brings its own Python."
_DEBIAN_MACHINES = {"x86_64": "amd64", "aarch64": "arm64"}
_RPM_PAYLOADS = {"xz": "xzdio", "gzip": "gzdio"}

# postinst is told the same after a removal as in an upgrade, so preinst leaves it a mark.
_DPKG = {
    "preinst": 'if [ "$1" = install ]; then touch "$STATE.new"; fi',
    "postinst": """\
set_up
if [ -e "$STATE.new" ]; then first_install; rm "$STATE.new"; else upgraded; fi""",
    "prerm": 'if [ "$1" = remove ]; then removing; fi',
    "postrm": """\
case $1 in
remove | abort-install) rm -f "$STATE.new"; reread_units ;;
purge) purge ;;
esac""",
}
# $1 is how many versions will be installed. An upgrade restarts last, when the old files have gone.
_RPM = {
    "post": 'set_up\nif [ "$1" = 1 ]; then first_install; fi',
    "preun": 'if [ "$1" = 0 ]; then removing; fi',
    "postun": 'if [ "$1" = 0 ]; then reread_units; else upgraded; fi',
}


def deb(product: Product, tree: Path, version: str, release: str, scratch: Path, out: Path) -> Path:
    root = _variant(product, tree, scratch / "deb", "/etc/ssl/certs/ca-certificates.crt")
    machine = _DEBIAN_MACHINES[platform.machine()]
    needs = [f"libc6 (>= {GLIBC})", "libstdc++6", f"systemd (>= {SYSTEMD})", *product.needs]
    files = [path for path in sorted(root.rglob("*")) if path.is_file() and not path.is_symlink()]
    control = {
        "Package": product.package,
        "Version": f"{version}-{release}",
        "Architecture": machine,
        "Maintainer": "Node Sentinel",
        "Section": "admin",
        "Priority": "optional",
        "Installed-Size": sum(-(-path.stat().st_size // 1024) for path in files),
        "Depends": ", ".join(needs + [f"libsystemd0 (>= {SYSTEMD})"] * product.journal),
        "Description": f"{product.summary}\n {_DESCRIPTION}",
    }
    write(root / "DEBIAN/control", "".join(f"{name}: {value}\n" for name, value in control.items()))
    sums = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n" for path in files)
    write(root / "DEBIAN/md5sums", "".join(sums))
    for name, call in _DPKG.items():
        write(root / "DEBIAN" / name, f"#!/bin/sh\n{_script(product, call)}", 0o755)
    package = out / f"{product.package}_{version}-{release}_{machine}.deb"
    run("dpkg-deb", f"-Z{product.compression}", "-z3", "--root-owner-group", "--build", root, package)
    return package


def rpm(product: Product, tree: Path, version: str, release: str, scratch: Path, out: Path) -> Path:
    root = _variant(product, tree, scratch / "rpm", "/etc/pki/tls/certs/ca-bundle.crt")
    # Libraries are asked for by their own names, which every distribution shares.
    needs = [f"libc.so.6(GLIBC_{GLIBC})(64bit)", "libstdc++.so.6()(64bit)", *product.needs]
    # `%` would start a macro.
    scriptlets = "".join(
        f"%{name}\n{_script(product, call).replace('%', '%%')}" for name, call in _RPM.items()
    )
    spec = f"""\
Name: {product.package}
Version: {version}
Release: {release}
Summary: {product.summary}
License: Apache-2.0, and those in /{product.notices}
AutoReqProv: no
Requires: {", ".join(needs + ["libsystemd.so.0()(64bit)"] * product.journal)}
Requires(post,preun,postun): coreutils, systemd >= {SYSTEMD}
%global __os_install_post %{{nil}}
%global debug_package %{{nil}}
%global _build_id_links none
%global _binary_filedigest_algorithm 8
%global _binary_payload w3.{_RPM_PAYLOADS[product.compression]}
%description
{_DESCRIPTION}
%install
cp -al "{root}/usr" %{{buildroot}}/
{scriptlets}%files
/{product.home}
/usr/bin/*
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
%dir /{Path(product.notices).parent}
%license /{product.notices}
"""
    write(scratch / "package.spec", spec)
    name = f"{product.package}-{version}-{release}.{platform.machine()}.rpm"
    macros = {"_topdir": scratch / "top", "_rpmdir": out, "_rpmfilename": name, "_buildhost": "localhost"}
    defined = (f"--define={macro} {value}" for macro, value in macros.items())
    run("rpmbuild", "--quiet", "-bb", *defined, scratch / "package.spec")
    return out / name


def _variant(product: Product, tree: Path, root: Path, authorities: str) -> Path:
    """The tree again, with OpenSSL led to the host's certificate authorities."""
    shutil.copytree(tree, root, symlinks=True, copy_function=lambda old, new: Path(new).hardlink_to(old))
    (root / product.home / "ssl").mkdir()
    (root / product.home / "ssl/cert.pem").symlink_to(authorities)
    return root


def _script(product: Product, call: str) -> str:
    return f"""\
set -e
SERVICE={product.service}
UNITS='{" ".join(product.units)}'
SETTINGS=/etc/node-sentinel/{product.role}.toml
SETTINGS_MODE={product.settings_mode}
STATE_MODE={product.state_mode}

{(HERE / "lifecycle.sh").read_text()}
{call}
"""
