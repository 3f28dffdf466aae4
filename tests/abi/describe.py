"""describe.py BUILD_DIR: prints what a compiled program depends on. A line of interface.txt may
never change or go, unless it is the size of a struct that may grow."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
HEADERS = "".join(f'#include "{path.name}"\n' for path in sorted(INCLUDE.glob("*.h")))
OURS = re.compile(r"(sb|tapp|test)_", re.IGNORECASE)


def output_of(*words, source=None):
    return subprocess.check_output(words, input=source, text=True)


def compiled(*flags, source=HEADERS):
    return output_of("clang", "-xc", "-", f"-I{INCLUDE}", *flags, source=source)


def fact(text, *numbers):
    """A statement that prints the text, with those C expressions in it."""
    return f'printf("{text}\\n"{"".join(f", (long long)({one})" for one in numbers)});'


def facts_of(node):
    name, kind, parts = node.get("name", ""), node["kind"], node.get("inner", [])
    if kind == "EnumDecl":
        names = [part["name"] for part in parts if OURS.match(part.get("name", ""))]
        return [fact(f"constant {one} = %lld", one) for one in names]
    if not OURS.match(name):
        return []
    if kind != "RecordDecl":
        return [fact(f"{kind[:-4].lower()} {name}: {node['type']['qualType']}")]
    whole, found = f"{node['tagUsed']} {name}", []
    for field in (part for part in parts if part["kind"] == "FieldDecl"):
        member, spelled = field["name"], re.sub(r"\(unnamed.*?\)", "{}", field["type"]["qualType"])
        place = f"offsetof({whole}, {member})", f"sizeof((({whole} *)0)->{member})"
        found.append(fact(f"field {name}.{member}: {spelled}, at %lld, %lld bytes", *place))
    return found and [*found, fact(f"size {name} = %lld", f"sizeof({whole})")]


def declarations():
    tree = json.loads(compiled("-fsyntax-only", "-Xclang", "-ast-dump=json"))
    facts = [one for node in tree["inner"] for one in facts_of(node)]
    facts += [
        fact(f"constant {name} = %lld", name)
        for name in re.findall(r"define (SB_\w+) \(?-?\d", compiled("-E", "-dM"))
    ]
    with tempfile.TemporaryDirectory() as folder:
        program = f"{HEADERS}#include <stdio.h>\nint main(void) {{{''.join(facts)}}}"
        compiled("-o", f"{folder}/facts", source=program)
        return output_of(f"{folder}/facts").splitlines()


def exports(build):
    for part in ("", "_blas", "_dist", "_llm", "_tapp"):
        listed = output_of("nm", "-D", "--defined-only", f"{build}/libsamebits{part}.so")
        yield from (f"export libsamebits{part} {line.split()[-1]}" for line in listed.splitlines())


print(*sorted({*declarations(), *exports(sys.argv[1])}), sep="\n")
