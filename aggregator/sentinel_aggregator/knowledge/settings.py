from msgspec import Struct


class Knowledge(Struct, frozen=True, forbid_unknown_fields=True):
    pass
