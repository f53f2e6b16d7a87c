"""Check that no source files call each other in a circle, directly or through others.

It reads the symbols of the object files that the build leaves in the folder that it is given.
"""

from __future__ import annotations

import subprocess
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

# For each file, the files that it uses, each with one of the symbols that it takes from there.
Uses = dict[str, dict[str, str]]


def objects_by_source(build: Path) -> dict[str, list[Path]]:
    """A source may be compiled several times. Objects whose source is gone are left out."""
    root = Path(__file__).parents[1]
    objects = defaultdict(list)
    for path in sorted(build.glob("CMakeFiles/*.dir/src/**/*.c.o*")):
        source = path.with_suffix("").as_posix().rpartition(".dir/")[2]
        if path.suffix in (".o", ".obj") and (root / source).exists():
            objects[source].append(path)
    return objects


def read_uses(objects: dict[str, list[Path]]) -> Uses:
    defined_in, needed = {}, defaultdict(set)
    for source, paths in objects.items():
        listing = subprocess.check_output(["nm", "-A", "-P", "-g", *paths], text=True)
        for line in listing.splitlines():
            symbol, kind = line.rpartition(": ")[2].split()[:2]
            if kind == "U":
                needed[source].add(symbol)
            elif symbol.startswith(("osc_", "ortscope_")):
                defined_in[symbol] = source
    return {
        source: {defined_in[s]: s for s in sorted(needed[source]) if s in defined_in}
        for source in objects
    }


def shortest_circle(uses: Uses, start: str) -> list[str]:
    """The files from `start` back to itself, or none."""
    paths = [[start]]
    seen: set[str] = set()
    for path in paths:
        for other in uses[path[-1]].keys() - seen - {path[-1]}:
            if other == start:
                return [*path, start]
            seen.add(other)
            paths.append([*path, other])
    return []


def circles(uses: Uses) -> list[str]:
    found: dict[frozenset[str], str] = {}
    for source in uses:
        if circle := shortest_circle(uses, source):
            steps = (f"  {a} uses {uses[a][b]} of {b}" for a, b in pairwise(circle))
            found.setdefault(frozenset(circle), "\n".join(["A circle:", *steps]))
    return list(found.values())


if __name__ == "__main__":
    built = objects_by_source(Path(sys.argv[1]))
    if not built:
        sys.exit(f"{sys.argv[1]}: holds no object files; build it first")
    sys.exit("\n".join(circles(read_uses(built))) or None)
