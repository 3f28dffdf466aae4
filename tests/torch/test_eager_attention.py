"""transformers' eager attention under the mode, on tiny random models."""

import ast
import contextlib
import copy
import functools
import inspect
import pathlib
import re
import sys
import types
from unittest import mock

import pytest
import samebits
import torch
import transformers as hf
from conftest import RUN, execute, needs_full, same
from samebits._mode.eager import fused, interface
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 8}
SLIDING = GROUPED | {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_local_experts": 3, "num_experts_per_tok": 2}
DECODERS = {
    "gemma2": SLIDING | {"attn_logit_softcapping": 0.7, "query_pre_attn_scalar": 5},
    "gemma3_text": SLIDING,
    "gpt_oss": SLIDING | EXPERTS,
    "gpt2": SIZES | {"scale_attn_by_inverse_layer_idx": True},
    "gptj": SIZES | {"rotary_dim": 4},
}
MORE_DECODERS = {
    "llama": GROUPED,
    "qwen3": GROUPED,
    "mistral": GROUPED | {"sliding_window": 7},
    "mixtral": GROUPED | EXPERTS,
    "phi3": SIZES,
    "vaultgemma": SLIDING | {"attn_logit_softcapping": 0.7},
    "granite_swa": SLIDING,
    "gpt_neox": SIZES,
    "gpt_bigcode": SIZES,
    "opt": SIZES | {"ffn_dim": 24, "word_embed_proj_dim": 32},
    "olmo2": GROUPED,
    "cohere2": SLIDING,
    "stablelm": GROUPED,
}
T5 = {"vocab_size": 50, "d_model": 32, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 4}
OTHERS = {"bert": SIZES, "t5": T5, "bloom": SIZES}
CONFIGS = DECODERS | MORE_DECODERS | OTHERS
EACH_DECODER = [*DECODERS, *(pytest.param(name, marks=needs_full) for name in MORE_DECODERS)]
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
TOKENS = torch.arange(19) * 7 % 47 + 3


def make(family, dtype=torch.float32, **changes):
    config = hf.AutoConfig.for_model(family, **CONFIGS[family] | changes)
    kinds = {"bert": hf.AutoModelForMaskedLM, "t5": hf.AutoModelForSeq2SeqLM}
    kind = kinds.get(family, hf.AutoModelForCausalLM)
    model = kind.from_config(config, attn_implementation="eager")
    for parameter in model.parameters():  # or the scores and the sinks would be near 0
        parameter.data += torch.randn_like(parameter) / 4
    return model.to(dtype).eval()


def padded(left, right):
    """TOKENS with that padding, beside a row that has none."""
    ids = torch.nn.functional.pad(TOKENS, (left, right))
    ids = torch.stack([ids, torch.arange(len(ids)) % 40 + 3])
    mask = (ids != 0).long()
    positions = (mask.cumsum(-1) - 1).clamp(min=0)
    return {"input_ids": ids, "attention_mask": mask, "position_ids": positions}


def batch_for(family):
    inputs = padded(0, 4)
    labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
    if family in ("t5", "bloom"):
        del inputs["position_ids"]
    return (
        inputs
        | {"labels": labels}
        | ({"decoder_input_ids": labels.abs() % 50} if family == "t5" else {})
    )


def gradients(model, inputs, **options):
    torch.manual_seed(1)
    output = model(**inputs, **options)
    model.zero_grad()
    output.loss.backward()
    return output, {name: x.grad for name, x in model.named_parameters() if x.grad is not None}


def assert_same_gradients(found, expected):
    assert found.keys() == expected.keys()
    assert all(same(found[name], expected[name]) for name in found)


@contextlib.contextmanager
def counting_fused_calls():
    with mock.patch.object(fused, "attend", wraps=fused.attend) as attend:
        yield attend


@pytest.mark.parametrize("family", [*EACH_DECODER, *OTHERS])
def test_results_weights_and_gradients_are_those_of_stock_transformers(family):
    inputs = batch_for(family)
    with samebits.torch.mode(), counting_fused_calls() as attend:
        torch.manual_seed(0)
        model = make(family)
        found, found_gradients = gradients(model, inputs)
        # Bloom does not use the interface. T5 has an encoder, a decoder and attention across.
        assert attend.call_count == {"bloom": 0, "t5": 6}.get(family, 2)
        asked = model(**inputs, output_attentions=True)
        attend.reset_mock()
    with counting_fused_calls() as attend:
        expected, expected_gradients = gradients(model, inputs, output_attentions=True)
    assert not attend.called, "the hook ends with the mode"
    assert same(asked.logits, found.logits)
    assert_close(found.logits, expected.logits, atol=1e-4, rtol=1e-4)
    assert_close(found_gradients, expected_gradients, atol=1e-4, rtol=1e-3)
    name = "cross_attentions" if family == "t5" else "attentions"
    assert [type(weights) for weights in asked[name]] == [torch.Tensor] * 2
    assert_close(asked[name], expected[name], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "arithmetic"),
    [
        (torch.float32, "ieee"),
        (torch.bfloat16, "hopper"),
        pytest.param(torch.bfloat16, "ieee", marks=needs_full),
    ],
)
@pytest.mark.parametrize("family", EACH_DECODER)
@torch.no_grad()
def test_padding_and_a_cache_are_invisible(mode, family, dtype, arithmetic):
    model = make(family, dtype)
    with samebits.settings(arithmetic=arithmetic):
        alone = model(TOKENS[None]).logits[0]
        for left, right in ((5, 0), (0, 70), (67, 3)):
            logits = model(**padded(left, right)).logits
            assert same(logits[0, left : left + len(TOKENS)], alone)
        cache = model(TOKENS[None, :16]).past_key_values
        for at in range(16, len(TOKENS)):
            step = model(TOKENS[None, at : at + 1], past_key_values=cache)
            assert same(step.logits[0, 0], alone[at])


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate_gives_a_padded_prompt_the_logits_that_it_has_alone(mode, cache):
    model, inputs = make("gemma2"), padded(5, 0)
    del inputs["position_ids"]
    options = {"max_new_tokens": 3, "min_new_tokens": 3, "output_logits": True}
    options |= {"return_dict_in_generate": True}
    alone = model.generate(TOKENS[None], **options)
    together = model.generate(
        **inputs, **options, cache_implementation=cache, output_attentions=True
    )
    assert same(torch.stack(together.logits)[:, 0], torch.stack(alone.logits)[:, 0])
    assert type(together.attentions[-1][-1]) is torch.Tensor


def test_weights_reach_the_config_a_hook_and_autograd(mode):
    model, inputs, kept = make("gpt_oss"), batch_for("gpt_oss"), []
    # transformers is not told that this hook wants the weights.
    layer = model.model.layers[1].self_attn
    with layer.register_forward_hook(lambda _, __, output: kept.append(output[1])):
        plain = model(**inputs)
    model.config.output_attentions = True
    asked = model(**inputs)
    assert same(asked.logits, plain.logits)
    assert torch.autograd.grad(asked.loss, asked.attentions[0])[0].any()
    assert_close(kept[0] + 0, asked.attentions[1])
    assert torch.autograd.grad(kept[0].square().sum(), layer.sinks)[0].all()


def test_weights_that_are_used_late_keep_their_bits_or_say_what_changed():
    kept = []
    with samebits.torch.mode():
        model = make("gpt_oss")
        layer = model.model.layers[1].self_attn
        layer.register_forward_hook(lambda _, __, output: kept.append(output[1]))
        for _ in range(3):
            model(TOKENS[None])
        within = kept[0].detach()
    assert same(kept[1].detach(), within)
    with torch.no_grad():
        layer.sinks += 1
    with pytest.raises(RuntimeError, match="pass output_attentions=True"):
        kept[2].sum()


@pytest.mark.parametrize(
    "family", ["gemma2", "gpt_oss", "gpt2", pytest.param("t5", marks=needs_full)]
)
@pytest.mark.parametrize("dropout", [0.0, 0.3])
def test_checkpoints_keep_the_gradients(mode, family, dropout):
    changes = {
        "t5": {"dropout_rate": dropout},
        "gpt2": {"attn_pdrop": dropout, "resid_pdrop": 0.0, "embd_pdrop": 0.0},
    }
    model = make(family, **changes.get(family, {"attention_dropout": dropout}))
    inputs = batch_for(family) | {"use_cache": False}
    undropped = model(**inputs).logits
    output, expected = gradients(model.train(), inputs)
    assert same(output.logits, undropped) == (not dropout)
    for is_reentrant in (False, True):
        model.gradient_checkpointing_enable({"use_reentrant": is_reentrant})
        found = gradients(model, inputs)[1]
        # A reentrant checkpoint adds up the gradients of a shared tensor in another order.
        (assert_close if is_reentrant else assert_same_gradients)(found, expected)
        asked = gradients(model, inputs, output_attentions=True)[0]
        assert same(asked.logits, output.logits)
        assert asked.get("attentions", asked.get("cross_attentions"))[1].sum() > 0


@pytest.mark.parametrize("family", ["gpt_oss", "gptj"])
def test_autocast_is_as_near_to_f32_as_in_stock_transformers(family):
    inputs = batch_for(family)
    with samebits.torch.mode(), counting_fused_calls() as attend:
        torch.manual_seed(0)
        model = make(family, **({"num_experts_per_tok": 3} if family == "gpt_oss" else {}))
        with torch.autocast("cpu"):
            found = model(**inputs)
        found.loss.backward()
        assert attend.call_count == 2
    exact = model(**inputs).logits
    with torch.autocast("cpu"):
        stock = model(**inputs).logits
    assert found.logits.dtype is stock.dtype
    assert (found.logits - exact).norm() < 2 * (stock - exact).norm()


def attention_with(scores=lambda x: x, weights=lambda x: x, dim=-1):
    def eager(module, q, k, v, mask):
        found = weights(scores(torch.matmul(q, k.transpose(2, 3)) + mask).softmax(dim))
        return torch.matmul(found, v).transpose(1, 2), found

    return eager


@pytest.mark.parametrize(
    "eager",
    [
        attention_with(scores=lambda x: x * 2),  # the mask is scaled too
        attention_with(scores=lambda x: torch.tanh(x / 2) * 2),  # and capped
        attention_with(scores=lambda x: x.clamp(max=1)),
        attention_with(scores=lambda x: x + torch.eye(5, dtype=torch.bool)),
        attention_with(weights=lambda x: x * 2),
        attention_with(weights=lambda x: x.softmax(-1)),
        attention_with(dim=-2),
    ],
)
def test_a_function_with_other_steps_runs_as_it_is(mode, eager):
    arguments = (None, *torch.randn(3, 2, 2, 5, 5), torch.randn(5, 5))
    with counting_fused_calls() as attend:
        interface._attend(attention_with(), *arguments)
        found = interface._attend(eager, *arguments)
    assert attend.call_count == 1
    assert all(map(same, found, eager(*arguments)))


def eager_functions_of_transformers():
    """One of each text. They are cut from the sources, since there are hundreds of modules."""
    names = vars(sys.modules[hf.LlamaModel.__module__]) | {"F": torch.nn.functional}
    names["maybe_autocast"], found = torch.autocast, {}
    for path in sorted(pathlib.Path(hf.__file__).parent.glob("models/*/modeling_*.py")):
        for text in re.findall(
            r"^def \w*eager_attention_forward\(.*?^(?=[\w@#])", path.read_text(), re.M | re.S
        ):
            found.setdefault(ast.unparse(ast.parse(text)), path.parent.name)
    for text, family in found.items():
        own = {}
        code = compile(f"from __future__ import annotations\n{text}", family, "exec")
        exec(code, names, own)
        yield family, own.popitem()[1]


@needs_full
def test_each_eager_function_of_transformers_is_reproduced(mode):
    left = []
    for family, eager in eager_functions_of_transformers():
        group = 2 if "repeat_kv" in eager.__code__.co_names else 1
        module = types.SimpleNamespace(training=False, head_dim=8, num_key_value_groups=group)
        module.sinks = torch.randn(4)
        q, (k, v) = torch.randn(2, 4, 5, 8), torch.randn(2, 2, 4 // group, 6, 8)
        mask = torch.zeros(2, 1, 5, 6).masked_fill(torch.eye(5, 6) > 0, torch.finfo().min)
        options = {"scaling": 0.3, "softcap": 0.7, "position_bias": torch.randn(1, 4, 5, 6)}
        options = {x: options[x] for x in options.keys() & inspect.signature(eager).parameters}
        with counting_fused_calls() as attend:
            output, weights = interface._attend(eager, module, q, k, v, mask, **options)
        assert_close((output, weights + 0), eager(module, q, k, v, mask, **options), msg=family)
        left += [] if attend.called else [family]
    assert left == []


def test_a_function_of_the_programs_own_is_called_with_tensors(mode):
    model, seen = make("gemma2"), []
    home = sys.modules[type(model).__module__]
    stock = home.eager_attention_forward

    @functools.wraps(stock)
    def watching(module, query, *args, **kwargs):
        seen.append(type(query))
        return stock(module, query, *args, **kwargs)

    with mock.patch.object(home, "eager_attention_forward", watching):
        model(TOKENS[None])
    assert seen == [torch.Tensor] * 2


def capped(q, k, v, sinks, bias):
    return fused.attend(fused.Attention(q, k, 0.6, 0.8, (bias,), sinks), v)


def capped_operands():
    shapes = ((2, 2, 3, 2), (2, 1, 4, 2), (2, 1, 4, 3), (2,), (3, 4))
    *operands, bias = (torch.randn(shape, dtype=torch.float64) for shape in shapes)
    bias[0], bias[1, 2] = torch.finfo(torch.float64).min, -torch.inf
    return [x.requires_grad_() for x in operands], bias


def test_the_derivatives_of_caps_and_sinks_are_the_numerical_ones(mode):
    operands, bias = capped_operands()
    options = {"fast_mode": True, "check_undefined_grad": False}
    assert torch.autograd.gradcheck(capped, (*operands, bias), check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(capped, (*operands, bias), **options)
    assert torch.autograd.gradcheck(capped, (*operands, bias.clamp(-1).requires_grad_()), **options)


def test_caps_and_sinks_keep_their_bits_while_they_are_watched(mode):
    (q, *others), bias = capped_operands()
    expected = capped(q, *others, bias)
    with FlopCounterMode(display=False):
        assert same(capped(q, *others, bias), expected)
    with forward_ad.dual_level():
        dual = capped(forward_ad.make_dual(q, q.detach()), *others, bias)
        assert same(forward_ad.unpack_dual(dual).primal, expected)
    assert same(torch.vmap(lambda q: capped(q, *others, bias))(torch.stack([-q, q]))[1], expected)
    assert same(torch.func.vjp(lambda q: capped(q, *others, bias), q)[0], expected)


@pytest.mark.parametrize("arithmetic", ["hopper", "ampere"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_on_tensor_cores_caps_and_sinks_are_right_to_a_few_roundings(mode, arithmetic, dtype):
    shapes = ((1, 4, 70, 16), (1, 2, 150, 16), (1, 2, 150, 16), (4,), (1, 4, 70, 16))
    *operands, grad = (torch.randn(shape).to(dtype) for shape in shapes)
    operands[-1] += 5  # so that the sinks take much of the weight

    def results(dtype):
        inputs = [x.to(dtype).requires_grad_() for x in copy.deepcopy(operands)]
        output = capped(*inputs, torch.zeros(()))
        return output, *torch.autograd.grad(output, inputs, grad.to(dtype))

    with samebits.settings(arithmetic=arithmetic):
        found = results(dtype)
    for ours, exact in zip(found, results(torch.float64), strict=True):
        assert (ours - exact).norm() < 2 * torch.finfo(dtype).eps * exact.norm()


PROBE = """
import transformers.modeling_utils, transformers as hf, torch
config = hf.Gemma2Config(**{config})
model, ids = hf.Gemma2ForCausalLM(config), torch.arange(40)[None]
mask = (ids >= 21).long()
padded = model(ids, mask, (mask.cumsum(-1) - 1).clamp(min=0)).logits
assert torch.equal(padded[:, 21:], model(ids[:, 21:]).logits)
"""


@needs_full
@pytest.mark.parametrize("first_line", ["", "import torch"])
def test_samebits_run_covers_either_order_of_imports(first_line):
    execute(*RUN, "--", sys.executable, "-c", first_line + PROBE.format(config=CONFIGS["gemma2"]))
