from msgspec import Struct


class Attempt(Struct, frozen=True):
    pass
