from msgspec import Struct


class Case(Struct, frozen=True):
    pass


class Candidate(Struct, frozen=True):
    pass
