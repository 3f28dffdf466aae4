"""A checkpoint's model as a Hugging Face folder."""

import contextlib
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .agreement import bytes_of
from .sharding import local_state_dict
from .stored import Folder, Stored

_COMPILED, _PEFT = "_orig_mod", "base_model.model."
_OF_PEFTS_LAYERS = {"base_layer", "original_module", "token_adapter"}
_USE_PEFT = "Load the checkpoint into the model, and use PEFT's save_pretrained"
# The parts of a name that show a weight to be computed from others, by PyTorch's utilities.
_COMPUTED = {"parametrizations", "weight_orig", "bias_orig"}


def _unwrapped(model: nn.Module) -> nn.Module:
    """The model within torch.compile's wrapper and PEFT's."""
    peft = sys.modules.get("peft")
    if _COMPILED in model._modules:
        return _unwrapped(model.get_submodule(_COMPILED))
    if peft and isinstance(model, peft.PeftModel):
        return _unwrapped(model.get_base_model())
    return model


def _describe_adapters(model: nn.Module) -> dict[str, Any]:
    layers = [module for module in model.modules() if hasattr(type(module), "merged")]
    active = sorted({name for layer in layers for name in getattr(layer, "active_adapters", ())})
    is_off = any(layer.merged or getattr(layer, "disable_adapters", False) for layer in layers)
    configs = {name: model.peft_config[name].to_dict() for name in active}
    text = json.dumps(configs, default=lambda x: sorted(x) if isinstance(x, set) else str(x))
    return {} if is_off else dict(json.loads(text))


def describe(model: nn.Module) -> dict[str, Any]:
    """What a checkpoint records of the model, so that `export` can do without it."""
    inner, transformers = _unwrapped(model), sys.modules.get("transformers")
    about: dict[str, Any] = {"class": type(inner).__name__, "configs": {}, "tied": {}}
    about["is_pretrained"] = bool(transformers and isinstance(inner, transformers.PreTrainedModel))
    for name in ("config", "generation_config"):
        if hasattr(getattr(inner, name, None), "to_json_string"):
            about["configs"][name] = json.loads(getattr(inner, name).to_json_string())
    first_names: dict[int, str] = {}
    for name, tensor in local_state_dict(model).items():
        if isinstance(tensor, Tensor) and first_names.setdefault(id(tensor), name) != name:
            about["tied"][name] = first_names[id(tensor)]
    if getattr(model, "peft_config", None):
        about["adapters"] = _describe_adapters(model)
    return about


def _without(parts: set[str], name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in parts)


def _plain_name(name: str) -> str:
    return _without({_COMPILED}, name).removeprefix(_PEFT)


def _skeleton(about: dict[str, Any]) -> Any:
    """The model that transformers would load the folder into, with no memory. None for a class of
    the program's own, which only that program can load.
    """
    import transformers

    settings = about["configs"]["config"]
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        return None
    config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(dict(settings))
    names = [about["class"]]
    if not about.get("is_pretrained"):  # the class is a wrapper's, or format 1 does not say
        causal = transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
        names += [*(config.architectures or ()), causal.__name__ if causal else "PreTrainedModel"]
    kind = next(
        (getattr(transformers, name) for name in names if hasattr(transformers, name)), None
    )
    with torch.device("meta"):
        return kind(config) if kind else None


def _fit(skeleton: Any, tensors: dict[str, Tensor], tied: dict[str, str]) -> dict[str, Tensor]:
    """Each of the skeleton's tensors, under all its names. transformers would make up the rest."""
    wanted = skeleton.state_dict(keep_vars=True)
    found = {
        name: tensors[tied.get(name, name)] for name in wanted if tied.get(name, name) in tensors
    }
    shared = {id(wanted[name]): tensor for name, tensor in found.items()}
    for name, tensor in wanted.items():
        given = found.get(name, shared.get(id(tensor)))
        if given is None or given.shape != tensor.shape:
            raise ValueError(
                f"the checkpoint has no {name} of shape {list(tensor.shape)}, so transformers "
                "would not load it as this model. Load it into the model that was trained, undo "
                "any wrapper or change of its layers, and save that"
            )
        found[name] = given
    return found


def _refuse_additions(skeleton: Any, tensors: dict[str, Tensor]) -> None:
    """transformers would leave them out. A head beside the model's own parts changes no output."""
    wanted, parts = skeleton.state_dict(), dict(skeleton.named_children())
    for name in tensors:
        if name not in wanted and name.partition(".")[0] in parts:
            raise ValueError(
                f"a {type(skeleton).__name__} of this config has no {name}, so transformers would "
                "load another model than was trained. Merge what was added into the model's own "
                "weights, or correct its config, and save that"
            )


def _with_adapter(about: dict[str, Any], tensors: dict[str, Tensor], tied: dict[str, str]) -> Any:
    """The model as it was trained, with the checkpoint's tensors."""
    model = _skeleton(about)
    if model is None or len(about["adapters"]) != 1:
        raise ValueError(
            "export takes one of transformers' own classes with one active adapter in its layers, "
            f"not merged. {_USE_PEFT}"
        )
    import peft

    ((name, settings),) = about["adapters"].items()
    # Such a start as PiSSA's changes the base weights, and would change them again on loading.
    settings |= {"init_lora_weights": True} if "init_lora_weights" in settings else {}
    config = peft.get_peft_config(settings | {"base_model_name_or_path": None})
    with torch.device("meta"):
        peft.inject_adapter_in_model(config, model, name)
    model.load_state_dict(_fit(model, tensors, tied), assign=True)
    return model


def _adapter_tensors(model: Any) -> dict[str, Tensor]:
    import peft

    (adapter,) = model.peft_config
    found = peft.get_peft_model_state_dict(model, None, adapter, save_embedding_layers=False)
    # PEFT reads DoRA's magnitudes with this ending or without it, but transformers only with it.
    return {
        _PEFT + name + ".weight" * name.endswith("lora_magnitude_vector"): tensor.clone()
        for name, tensor in found.items()
    }


def _check_that_it_loads(model: Any, folder: Path) -> None:
    """transformers has its own reader of adapters, which makes up what it does not understand."""
    (adapter,) = model.peft_config
    with torch.random.fork_rng(devices=[]):
        found = type(model).from_pretrained(folder, adapter_name=adapter).state_dict()
    for name, tensor in model.state_dict().items():
        loaded = found.get(name, torch.empty(0))
        if not torch.equal(bytes_of(loaded), bytes_of(tensor.to(loaded.dtype))):
            raise ValueError(f"transformers would not load this adapter's {name}. {_USE_PEFT}")


def _base_tensors(
    skeleton: Any, tensors: dict[str, Tensor], tied: dict[str, str], config: dict[str, Any]
) -> dict[str, Tensor]:
    """As the skeleton has them, with those that it ties under their first name alone."""
    found, wanted = _fit(skeleton, tensors, tied), skeleton.state_dict(keep_vars=True)
    first_names: dict[int, str] = {}
    kept: dict[str, Tensor] = {}
    for name, tensor in wanted.items():
        first = first_names.setdefault(id(tensor), name)
        if first == name or found[first].data_ptr() != found[name].data_ptr():
            config |= {} if first == name else {"tie_word_embeddings": False}
            kept[name] = found[name].clone() if name in tied else found[name]
    return kept


def _write(folder: Path, weights: dict[str, dict[str, Tensor]], configs: dict[str, Any]) -> None:
    from safetensors.torch import save_file

    for name, tensors in weights.items():
        save_file(tensors, folder / f"{name}.safetensors", {"format": "pt"})
    for name, config in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(config, indent=2) + "\n")


@contextlib.contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A folder whose files move into that one once the block has succeeded."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as staging:
        yield Path(staging)
        for file in sorted(Path(staging).iterdir()):
            file.replace(folder / file.name)


def export(directory: Folder, folder: Folder) -> None:
    """Writes a training checkpoint's model as a Hugging Face folder, from one process.

    A PEFT adapter, such as LoRA's, is written beside the base weights, and not merged into them.
    """
    stored = Stored(directory)
    about, configs = stored.about, stored.about["configs"]
    if "config" not in configs:
        raise ValueError(f"{directory} holds a {about['class']}, which is no transformers model")
    names = stored.names_under("model")
    if "adapters" not in about and any(".base_layer." in name for name in names):
        raise ValueError(f"{directory} lacks its adapter's settings. Load it, and save it again")
    if "adapters" not in about and Path(folder, "adapter_config.json").exists():
        raise ValueError(
            f"{folder} has an adapter_config.json, which transformers would apply to this model. "
            "Remove it, or choose another folder"
        )
    tensors = {_plain_name(name): stored.tensor(f"model/{name}") for name in names}
    tied = {_plain_name(name): _plain_name(first) for name, first in about.get("tied", {}).items()}
    skeleton, weights = _skeleton(about), {"model": tensors}
    if "adapters" in about:
        model = _with_adapter(about, tensors, tied)
        base = {_without(_OF_PEFTS_LAYERS, name): x for name, x in model.state_dict().items()}
        weights = {"model": _base_tensors(skeleton, base, tied, configs["config"])}
        weights["adapter_model"] = _adapter_tensors(model)
        (settings,) = about["adapters"].values()
        where = {"base_model_name_or_path": str(Path(folder).resolve()), "inference_mode": True}
        kind = {"base_model_class": type(model).__name__, "parent_library": type(model).__module__}
        configs["adapter_config"] = settings | where | {"auto_mapping": kind}
    elif skeleton is not None:
        weights["model"] = tensors | _base_tensors(skeleton, tensors, tied, configs["config"])
        if type(skeleton).__name__ == about["class"]:
            _refuse_additions(skeleton, tensors)
    elif computed := [name for name in tensors if _COMPUTED & {*name.split(".")}]:
        raise ValueError(f"transformers would not load {computed[0]}; remove its parametrization")
    dtype = next(x.dtype for x in weights["model"].values() if x.is_floating_point())
    name = about["class"] if skeleton is None else type(skeleton).__name__
    configs["config"] |= {"architectures": [name], "dtype": str(dtype).removeprefix("torch.")}
    configs["config"].pop(
        "transformers_weights", None
    )  # it names a file of the folder it came from
    with _staging(Path(folder)) as staging:
        _write(staging, weights, configs)
        if "adapters" in about:
            _check_that_it_loads(model, staging)
