"""Opens and times the Python peers. Each function *_call answers a request of the adapters."""

import contextlib
import importlib
import importlib.metadata
import itertools
import os
import pkgutil
import sys
import timeit
from typing import Any

import numpy
import samebits_forms as forms
from samebits_arrays import Operand
from samebits_shared import Code, Failure, Json, import_file

LIBRARIES = {
    "numpy": ("numpy", forms.NUMPY),
    "torch": ("torch", forms.TORCH),
    "onnxruntime": ("onnxruntime", forms.ONNX),
    "tblis": ("pytblis", forms.TBLIS),
}


def find_callable(source: str | None) -> Any:
    if not source:
        raise Failure(Code.CONFIG, "the config names no callable")
    path, _, name = source.rpartition(":")
    try:
        if path.endswith(".py"):
            return getattr(import_file(path), name)
        return pkgutil.resolve_name(source)
    except (AttributeError, ImportError, ValueError) as error:
        message = f"cannot load it in {sys.executable}: {error}"
        raise Failure(Code.CONFIG, message) from error


class Call:
    def __init__(self, request: Json) -> None:
        self.outputs = [Operand(layout) for layout in request["outputs"]]
        self.inputs = []
        for layout, data in zip(request["inputs"], request.pop("data"), strict=True):
            under = layout["under"]
            self.inputs.append(self.outputs[under] if under >= 0 else Operand(layout))
            self.inputs[-1].memory[:] = numpy.frombuffer(data, numpy.uint8)
        self.is_library = request["peer"] in LIBRARIES
        self.names: Json = {}
        self.version = ""
        statement = self.bind_library(request) if self.is_library else self.bind_callable(request)
        self.names |= dict(zip("abc", self.names["inputs"], strict=False))
        # timeit compiles the statement into its loop, so no wrapper adds to a tiny call's time.
        self.timer = timeit.Timer(statement, "global result", globals=self.names)

    def bind_library(self, request: Json) -> str:
        name, table = LIBRARIES[request["peer"]]
        statement = forms.find_statement(table, request)
        self.names |= forms.attribute_names(request)
        module = self.names[name] = importlib.import_module(name)
        self.version = importlib.metadata.version(name)
        if hasattr(module, "set_num_threads"):
            module.set_num_threads(request["threads"])
        operands = [*self.inputs, *self.outputs]
        if name != "torch" and any(operand.is_bf16 for operand in operands):
            raise Failure(Code.INCOMPATIBLE, "it has no bf16")
        views = [each.tensor(module) if name == "torch" else each.array for each in operands]
        self.names |= {"inputs": views[: len(self.inputs)], "out": views[len(self.inputs)]}
        if name == "onnxruntime":
            self.names["run"] = importlib.import_module("samebits_onnx").bind(
                statement, self.names, request["threads"]
            )
            return "run()"
        return statement

    def bind_callable(self, request: Json) -> str:
        self.names |= {"function": find_callable(request["source"]), "given": request["attributes"]}
        if request["source"].replace(":", ".").startswith("torch."):
            torch = importlib.import_module("torch")
            torch.set_num_threads(request["threads"])
            self.names["inputs"] = [operand.tensor(torch) for operand in self.inputs]
        else:
            self.names["inputs"] = [operand.values() for operand in self.inputs]
        return "result = function(*inputs, **given)"

    def run(self, calls: int) -> float:
        try:
            with numpy.errstate(all="ignore"):
                return self.timer.timeit(calls)
        except (RuntimeError, TypeError, ValueError) as error:
            if not self.is_library:
                raise
            # samebits accepted the problem, so this is a dtype or a layout that the peer lacks.
            raise Failure(Code.INCOMPATIBLE, str(error).partition("\n")[0]) from error

    def fetch(self) -> list[memoryview]:
        if "result" in self.names:
            results = self.names["result"] if len(self.outputs) > 1 else [self.names["result"]]
            with numpy.errstate(all="ignore"):
                for output, result in zip(self.outputs, results, strict=True):
                    output.store(result)
        return [output.memory.data for output in self.outputs]


calls: dict[int, Call] = {}
handles = itertools.count()


def open_call(request: Json) -> Json:
    handle = next(handles)
    calls[handle] = Call(request)
    return {"handle": handle, "version": calls[handle].version}


def run_call(request: Json) -> Json:
    return {"seconds": calls[request["handle"]].run(request["calls"])}


def fetch_call(request: Json) -> Json:
    return {"data": calls[request["handle"]].fetch()}


def close_call(request: Json) -> Json:
    del calls[request["handle"]]
    return {}


def profile_call(request: Json) -> Json:
    """Times tiny adds, under torch.profiler at its cheapest or without it."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it logs each start and stop
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)
    names = {"add": torch.add, "a": torch.ones(8), "b": torch.ones(8), "out": torch.ones(8)}
    timer = timeit.Timer("add(a, b, out=out)", globals=names)
    profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
    with profile if request["profiled"] else contextlib.nullcontext():
        return {"seconds": timer.timeit(request["calls"])}
