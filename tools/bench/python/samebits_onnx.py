"""Runs ONNX nodes in ONNX Runtime, on the harness's own arrays."""

from collections.abc import Callable

import onnx
import onnxruntime
from samebits_arrays import Array
from samebits_shared import Code, Failure, Json

OPSET, IR_VERSION = 23, 11


def declaration(name: str, array: Array) -> str:
    element = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
    return f"{element.lower()}{list(array.shape) or ''} {name}"


def bind(nodes: str, names: Json, threads: int) -> Callable[[], None]:
    """The inputs and the output are bound in place, so that a run copies and allocates neither."""
    inputs, out = dict(zip("abcd", names["inputs"], strict=False)), names["out"]
    if not all(array.flags.c_contiguous for array in (*inputs.values(), out)):
        raise Failure(Code.INCOMPATIBLE, "it takes row-major tensors only")
    declared = ", ".join(declaration(name, array) for name, array in inputs.items())
    body = nodes.format(**names | {"inputs": ", ".join(inputs)})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    try:
        model = onnx.parser.parse_model(
            f'<ir_version: {IR_VERSION}, opset_import: ["": {OPSET}]>\n'
            f"peer ({declared}) => ({declaration('out', out)}) {{ {body} }}"
        )
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("out", "cpu", 0, out.dtype, out.shape, out.ctypes.data)
    except Exception as error:  # its exceptions have no base class of their own
        raise Failure(Code.INCOMPATIBLE, str(error).partition("\n")[0]) from error
    return lambda: session.run_with_iobinding(binding)
