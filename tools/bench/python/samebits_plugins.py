"""Runs an adapter that is a Python class. Each method answers the request of its name."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

from samebits_shared import Code, Failure, Json, import_file


def number(value: Any) -> float | None:
    return None if value is None or not math.isfinite(value) else float(value)


def metric_of(given: Any) -> Json:
    if not (isinstance(given, Mapping) and "name" in given and given.keys() & {"value", "rows"}):
        wanted = "a name and a value, or a name, columns and rows"
        raise Failure(Code.BACKEND, f"process gave the metric {given!r}, which needs {wanted}")
    metric: Json = {"name": str(given["name"]), "unit": str(given.get("unit", ""))}
    if "value" in given:
        value = given["value"] if isinstance(given["value"], str) else number(given["value"])
        return metric | {"type": "scalar", "value": value, "raw_data_url": ""}
    columns = [str(column) for column in given.get("columns", ())]
    rows = [[number(value) for value in row] for row in given["rows"]]
    if any(len(row) != len(columns) for row in rows):
        raise Failure(Code.BACKEND, f"each row of {metric['name']} needs a value for each column")
    return metric | {"type": "timeseries", "columns": columns, "rows": rows}


class Plugin:
    def __init__(self) -> None:
        self.adapter: Any = None

    def describe(self, request: Json) -> Json:
        module = import_file(request["path"])
        classes: list[tuple[str, Any]] = inspect.getmembers(module, inspect.isclass)
        adapters = [
            {
                "path": request["path"],
                "class": name,
                "category": str(each.category),
                "framework": str(each.framework),
                "summary": (inspect.getdoc(each) or "").partition("\n")[0],
                "keys": [str(key) for key in getattr(each, "keys", ())],
            }
            for name, each in classes
            if each.__module__ == module.__name__
            and all(hasattr(each, needed) for needed in ("category", "framework", "process"))
        ]
        if not adapters:
            raise Failure(Code.CONFIG, "it has no class with category, framework and process")
        return {"adapters": adapters}

    def create(self, request: Json) -> None:
        description = request["adapter"]
        self.adapter = getattr(import_file(description["path"]), description["class"])()
        if hasattr(self.adapter, "create"):
            self.adapter.create(request["config"])

    def setup(self, _: Json) -> None:
        if hasattr(self.adapter, "setup"):
            self.adapter.setup()

    def process(self, _: Json) -> Json:
        return {"metrics": [metric_of(each) for each in self.adapter.process() or ()]}

    def teardown(self, _: Json) -> None:
        adapter, self.adapter = self.adapter, None
        if hasattr(adapter, "teardown"):
            adapter.teardown()
