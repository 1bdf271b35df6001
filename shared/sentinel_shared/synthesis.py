from msgspec import Struct


class Synthesis(Struct, frozen=True):
    pass
