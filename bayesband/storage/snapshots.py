"""What an agent has learned, as a database caches it. It holds arrays only, never a pickle.

Only the release that wrote one reads it. Any other, and any damage, means that the updates are learned again.
"""

import dataclasses
import io
import json
import zlib
from collections import defaultdict

import numpy as np
import pyarrow as pa

from bayesband import __version__
from bayesband.numerics import interrupts
from bayesband.posteriors.engines import Engine
from bayesband.storage import names
from bayesband.storage.saved import Snapshot, as_stored, from_stored


def key_of(engine: Engine) -> str:
    """Each engine, with its settings, has a snapshot of its own."""
    return json.dumps({"method": engine.method, **dataclasses.asdict(engine)}, default=float)


def _seal(contents: bytes | memoryview, checksum: int) -> bytes:
    """It ties the contents to this release, and to the journal's checksum where they were taken."""
    return zlib.crc32(contents, zlib.crc32(f"{__version__} {checksum}".encode())).to_bytes(4)


def packed(snapshot: Snapshot, checksum: int) -> bytes:
    notes = {
        "engine_findings": list(map(names.stored_finding, snapshot.engine_findings)),
        "data_findings": list(map(names.stored_finding, snapshot.data_findings)),
        "looks_taken": snapshot.looks_taken,
        "refreshed": snapshot.refreshed,
        "kept": [position for position, _ in snapshot.kept],
    }
    sections = {
        "notes": {"json": np.array(json.dumps(notes))},
        "history": as_stored(snapshot.events),
        "superseded": as_stored(snapshot.superseded),
        "posterior": snapshot.posterior or {},
        **{f"kept{number}": state for number, (_, state) in enumerate(snapshot.kept)},
    }
    arrays: dict = {
        f"{section}_{name}": each for section, part in sections.items() for name, each in part.items()
    }
    with interrupts.held():  # zipfile would turn one into a ValueError.
        np.savez(archive := io.BytesIO(), **arrays)
    with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), "zstd") as stream:
        stream.write(archive.getbuffer())
    contents = sink.getvalue().to_pybytes()
    return _seal(contents, checksum) + contents


def unpacked(stored: bytes, checksum: int, start: Snapshot) -> Snapshot | None:
    """`start`, with what was learned."""
    contents = memoryview(stored)[4:]
    if stored[:4] != _seal(contents, checksum):
        return None
    sections: dict[str, dict] = defaultdict(dict)
    with pa.input_stream(contents, "zstd") as stream, np.load(io.BytesIO(stream.read())) as archive:
        for key, array in archive.items():
            section, _, name = key.partition("_")
            sections[section][name] = array
    notes = json.loads(str(sections["notes"]["json"]))
    return start._replace(
        events=from_stored(sections["history"]),
        superseded=from_stored(sections["superseded"]) if sections["superseded"] else None,
        posterior=sections["posterior"],
        kept=tuple((position, sections[f"kept{number}"]) for number, position in enumerate(notes["kept"])),
        engine_findings=tuple(map(names.finding_from, notes["engine_findings"])),
        data_findings=tuple(map(names.finding_from, notes["data_findings"])),
        looks_taken=tuple(notes["looks_taken"]),
        refreshed=notes["refreshed"],
    )
