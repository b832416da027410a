"""A C file and all that it includes as one text, with only the branches that PLAIN_C takes."""

import re
from collections.abc import Iterator
from pathlib import Path

from signalbench.backends.c import build

_INCLUDE = re.compile(r'#include "(.+)"')
_CONDITIONAL = re.compile(r"\s*#\s*(if|el|endif)")
_FOR_THE_TARGET = re.compile(r"(?!.*PLAIN_C).*(__\w+__|M_PI)")  # what its own compiler must decide


def flattened(source: Path, header: str) -> str:
    """With `header` as "generated.h". Comments and macros stay as they were written."""
    lines = ["#define PLAIN_C", *_included(source.read_text(), source.parent, header, "")]
    marked = (
        f"{line}\ntaken_{i}_" if _CONDITIONAL.match(line) else line for i, line in enumerate(lines)
    )
    taken = set(map(int, re.findall(r"taken_(\d+)_", build.preprocessed("\n".join(marked)))))
    kept, groups = [], [(True, False)]  # of each open #if: whether in force, and whether it stays
    for i, line in enumerate(lines):
        if not (directive := _CONDITIONAL.match(line)):
            stays = groups[-1][0] and not line.startswith("#define ONCE_")
        elif directive[1] == "if":
            stays = groups[-1][0] and bool(_FOR_THE_TARGET.match(line))
            groups.append((stays or i in taken, stays))
        else:
            _, stays = groups.pop()
            if directive[1] == "el":
                groups.append((stays or i in taken, stays))
        if stays:
            kept.append(line)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept))


def _included(text: str, beside: Path, header: str, guard: str) -> Iterator[str]:
    """Its lines, with those that end in a backslash joined to the next."""
    once = "#pragma once" in text
    if once:
        yield from (f"#ifndef {guard}", f"#define {guard}")
    for line in re.split(r"(?<!\\)\n", text.replace("#pragma once", "")):
        if not (include := _INCLUDE.match(line)):
            yield line
        elif include[1] == "generated.h":
            yield from _included(header, beside, "", "")
        else:
            path = next(p for p in (beside / include[1], build.FOLDER / include[1]) if p.is_file())
            name = f"ONCE_{path.resolve().parent.name}_{path.stem}"
            yield from _included(path.read_text(), path.parent, header, name)
    if once:
        yield "#endif"
