"""Compares what a release said with what today's code says."""


def as_in(old, new):
    """`new` without the fields that `old` lacks, since a later release may add to a record."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_in(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [as_in(*pair) for pair in zip(old, new, strict=True)]
    return new


def assert_kept(old, new):
    assert as_in(old, new) == old


def pick(record, *names):
    return {name: record[name] for name in names}
