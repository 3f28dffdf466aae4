"""The Python API's page. The source is parsed and not imported, so PyTorch is not needed."""

import ast
import copy
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from markdown import code, link, prose

MODULES = (
    "samebits",
    "samebits.torch",
    "samebits.transformers",
    "samebits.dist",
    "samebits.testing",
)
INTRODUCTION = (
    "Every public name, by module. [The operators](operators.md) are functions of `samebits` too. "
    "The guides are [Python](../python.md), [the PyTorch mode](../pytorch.md), "
    "[training](../training.md), [the Trainer](../trainer.md), [workers](../workers.md) and "
    "[ranks](../distributed.md)."
)
SHOWN_SPECIAL_METHODS = ("__init__", "__call__")
TELLING = re.compile("property|contextmanager|classmethod|staticmethod")
Definition = ast.FunctionDef | ast.ClassDef


def _file_of(path: Path) -> Path:
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _parse(file: Path) -> ast.Module:
    return ast.parse(file.read_text(encoding="utf-8"))


def _find(file: Path, name: str) -> Definition | None:
    """Follows relative imports to the definition. None for a module or a value."""
    for node in reversed(_parse(file).body):
        if isinstance(node, Definition) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and node.level and node.module:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    source = file.parents[node.level - 1].joinpath(*node.module.split("."))
                    return _find(_file_of(source), alias.name)
    return None


def _public_names(module: ast.Module) -> list[str]:
    """Those of `__all__`, or else what it defines, or imports as `name as name`."""
    names = []
    for node in module.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return list(ast.literal_eval(node.value))
        if isinstance(node, Definition):
            names.append(node.name)
        if isinstance(node, ast.ImportFrom):
            names += [alias.name for alias in node.names if alias.asname == alias.name]
    return [name for name in names if not name.startswith("_")]


def _signature(node: Definition) -> str:
    """A function without its body, or a class with only its annotated fields."""
    bare = copy.copy(node)
    bare.decorator_list = [one for one in node.decorator_list if TELLING.search(ast.unparse(one))]
    bare.body = [
        field
        for field in node.body
        if isinstance(node, ast.ClassDef)
        and isinstance(field, ast.AnnAssign)
        and not ast.unparse(field.target).startswith("_")
    ]
    text = ast.unparse(bare).removesuffix(":")
    is_long = isinstance(node, ast.FunctionDef) and len(text) > 100
    return (
        re.sub(r"(\(|, )(?=\*|\w+:|self\b)", lambda at: at[1].strip() + "\n    ", text)
        if is_long
        else text
    )


def _documentation(node: Definition | ast.Module) -> Iterator[str]:
    """An indented paragraph is an example."""
    for paragraph in filter(None, (ast.get_docstring(node) or "").split("\n\n")):
        yield code("py", textwrap.dedent(paragraph)) if paragraph[0] == " " else prose(paragraph)


def _describe(node: Definition, owner: str = "") -> Iterator[str]:
    yield code("py", _signature(node).replace("def ", f"def {owner}", 1))
    yield from _documentation(node)
    for method in node.body if isinstance(node, ast.ClassDef) else ():
        if isinstance(method, ast.FunctionDef) and (
            not method.name.startswith("_") or method.name in SHOWN_SPECIAL_METHODS
        ):
            yield from _describe(method, f"{node.name}.")


def page(folder: Path) -> Iterator[str]:
    yield "# Python reference"
    yield INTRODUCTION
    yield ", ".join(map(link, MODULES))
    for module in MODULES:
        file = _file_of(folder.joinpath(*module.split(".")))
        yield f"## {module}"
        yield from _documentation(_parse(file))
        for name in sorted(_public_names(_parse(file)), key=str.lower):
            if definition := _find(file, name):
                yield f"### {module}.{name}"
                yield from _describe(definition)
