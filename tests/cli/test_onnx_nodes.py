"""ONNX's node test cases, for each operator that has a counterpart here."""

import warnings

import numpy as np
import pytest
from onnx_nodes import TRANSLATIONS, NotApplicable

onnx = pytest.importorskip("onnx", reason="'.ci/run onnx' runs ONNX's node cases")
loader = pytest.importorskip("onnx.backend.test.loader")

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # from making the cases of other operators
    CASES = [
        case
        for case in loader.load_model_tests(kind="node")
        if len(case.model.graph.node) == 1
        and case.model.graph.node[0].op_type in TRANSLATIONS
        and "_expanded" not in case.name
    ]


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def attribute_value(attribute):
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode() if isinstance(value, bytes) else value


def test_every_translation_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == set(TRANSLATIONS)


def marked(case):
    small = "_small_log_probability_" in case.name or "_small_loss_" in case.name
    rounds_away = small and "_float16_" not in case.name
    reason = "log(sum(exp(d))) is 0 where the sum rounds to 1"
    known = pytest.mark.xfail(rounds_away, reason=reason, raises=AssertionError, strict=True)
    return pytest.param(case, id=case.name, marks=known)


@pytest.mark.parametrize("case", [marked(case) for case in CASES])
def test_node(cli, case):
    node = case.model.graph.node[0]
    attributes = {each.name: attribute_value(each) for each in node.attribute}
    for given, expected in case.data_sets:
        arrays = iter(given)
        inputs = [as_array(next(arrays)) if name else None for name in node.input]
        try:
            outputs = TRANSLATIONS[node.op_type](cli, *inputs, **attributes)
        except NotApplicable as reason:
            pytest.skip(f"not applicable: {reason}")
        for actual, wanted in zip(outputs, map(as_array, expected), strict=False):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            # ONNX's own runner allows bf16 two units in the last place.
            rtol = max(case.rtol, 2**-6) if actual.dtype.name == "bfloat16" else case.rtol
            wide = [each.astype(np.float64) for each in (actual, wanted)]
            np.testing.assert_allclose(*wide, rtol=rtol, atol=case.atol)
