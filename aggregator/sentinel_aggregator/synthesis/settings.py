from msgspec import Struct


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    pass
