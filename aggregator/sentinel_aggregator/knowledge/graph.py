"""Reads and writes embedded SurrealDB. Values travel as JSON, which is far cheaper than the SDK's CBOR."""

import hashlib
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import msgspec

# Raise this when the same cases would project differently. A change of the schema is detected without it.
PROJECTION = 2

_SCHEMA = resources.files(__package__) / "schema.surql"


class GraphError(Exception):
    """The engine refused a statement. The statements are constants, so the graph's files must be damaged."""


def digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=10).hexdigest()


def stamp() -> str:
    """Identifies the projection, schema and engine. A stored graph with another stamp is rebuilt."""
    return f"{PROJECTION} {digest(_SCHEMA.read_bytes())} {metadata.version('surrealdb-embedded')}"


class Graph:
    def __init__(self, folder: Path, durable: bool = True) -> None:
        # Imported here, so that the aggregator's main process can import this class without the engine.
        from surrealdb import Surreal

        new = not folder.exists()
        self._db = Surreal(f"surrealkv://{folder}" + ("" if durable else "?sync=never"))
        self._db.use("sentinel", "graph")
        if new:
            self.write([_SCHEMA.read_text()], {})

    def read(self, expression: str, **given: object) -> Any:
        """Each of `given` is a parameter. No value is ever spliced into a statement."""
        return msgspec.json.decode(self._run([f"RETURN encoding::json::encode({expression})"], given))

    def write(self, statements: list[str], given: Mapping[str, object]) -> None:
        """Runs the statements in one transaction."""
        self._run(["BEGIN", *statements, "COMMIT"], given)

    def close(self) -> None:
        self._db.close()

    def _run(self, statements: list[str], given: Mapping[str, object]) -> Any:
        # One parameter for each value: the planner uses an index only for a plain one.
        decoded = [f"LET ${name} = encoding::json::decode(${name})" for name in given]
        encoded: dict[str, Any] = {name: msgspec.json.encode(value).decode() for name, value in given.items()}
        reply = self._db.query_raw(";\n".join([*decoded, *statements]), encoded)
        results = reply.get("result") or []
        # Every statement of a failed transaction reports an error, and only one of them says why.
        errors = {str(one["result"]) for one in results if one["status"] != "OK"}
        if reply.get("error") or errors:
            raise GraphError(str(reply.get("error") or "; ".join(sorted(errors)))[:500])
        return results[-1]["result"]
