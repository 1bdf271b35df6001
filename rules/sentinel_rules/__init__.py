"""Data only: the Xid and SXid catalog, and one rule file per failure class."""
