from msgspec import Struct


class Paging(Struct, frozen=True, forbid_unknown_fields=True):
    pass
