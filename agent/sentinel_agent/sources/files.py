"""Reads the small files and folders of sysfs and procfs, at less cost than pathlib does."""

import os


def listed(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 - pathlib interns each name, at every poll
    except (FileNotFoundError, NotADirectoryError):
        return []


def read(path: str, limit: int = 256) -> str:
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, limit).decode(errors="replace").strip()
    finally:
        os.close(fd)


def text(path: str, limit: int = 256) -> str:
    """Returns an empty string if the file cannot be read."""
    try:
        return read(path, limit)
    except OSError:
        return ""
