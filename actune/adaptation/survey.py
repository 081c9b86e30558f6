"""Finds a model's activation sites by running a copy of it."""

import contextlib
import copy
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from actune.adaptation.call import Call, Invocation
from actune.adaptation.recorder import Recorder
from actune.adaptation.site import Site
from actune.errors import UnsupportedModelError

Example = Tensor | tuple[Any, ...] | Mapping[str, Any]  # one input, positional inputs, or keyword inputs


@dataclass(frozen=True)
class Survey:
    """What replacing sites needs to know. It holds for every model of the same structure."""

    sites: list[Site]
    calls: list[Call]  # gates too
    invocations: list[Invocation]
    runs: Counter[str]  # how often each module ran
    callees: Mapping[str, set[str]]
    needs_in_place: bool  # the model reads what an in-place activation overwrote

    def calls_beside(self, site: Site) -> list[Call]:
        """All calls of the site's activation module, or all functional calls of its caller."""
        return [c for c in self.calls if (c.module, c.functional) == (site.module, site.functional)]


def arguments(example: Example) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A copy of `example` as positional and keyword arguments: a model may overwrite its input."""
    if isinstance(example, Mapping):
        return (), tree_map_only(Tensor, torch.clone, dict(example))
    return tree_map_only(Tensor, torch.clone, example if isinstance(example, tuple) else (example,)), {}


@contextlib.contextmanager
def rehearsal(model: nn.Module) -> Iterator[None]:
    """Run `model` in evaluation mode, leaving its modes and the random generators as they were."""
    modes = [(module, module.training) for module in model.modules()]
    devices = list({parameter.device for parameter in model.parameters() if parameter.is_cuda})
    with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "None of the inputs have requires_grad")  # from a reentrant checkpoint
        model.eval()
        try:
            yield
        finally:
            for module, training in modes:
                module.training = training


def duplicate(model: nn.Module) -> nn.Module:
    try:
        with torch.inference_mode(False):
            twin = copy.deepcopy(model)
    except Exception as error:
        raise UnsupportedModelError(f"the model cannot be copied: {error}") from error
    for old, new in zip(model.modules(), twin.modules(), strict=True):
        # Copying a TransformerDecoderLayer hides its activation module behind F.relu.
        for name in new._modules.keys() & new.__dict__.keys() - old.__dict__.keys():
            new.__dict__[name] = new._modules[name]
    return twin


def _label(path: str) -> str:
    return f"`{path}`" if path else "the model"


def _refuse_opaque(model: nn.Module) -> None:
    if not isinstance(model, nn.Module):
        raise UnsupportedModelError(f"expected a torch.nn.Module, got {type(model).__name__}")
    for path, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule) or hasattr(module, "_orig_mod"):
            raise UnsupportedModelError(f"{_label(path)} is scripted or compiled: adapt the eager model first")
        if isinstance(module, nn.RNN | nn.RNNCell):
            raise UnsupportedModelError(f"{_label(path)} applies its activation inside one fused operator")


def _refuse_hidden_branches(recorder: Recorder) -> None:
    idle = [path for path in recorder.activations if not recorder.runs[path]]
    for path in recorder.branching:
        prefix = f"{path}." if path else ""
        calls = [call for call in recorder.calls if call.functional and call.module == path]
        if calls or any(name.startswith(prefix) for name in idle):
            raise UnsupportedModelError(
                f"the control flow of {_label(path)} depends on the data, so one example does not show "
                "all of its activations"
            )


def _refuse_mode_dependence(recorder: Recorder, example: Example) -> None:
    evaluating = [(call.module, call.activation) for call in recorder.calls]
    for module in recorder.model.modules():
        # Batch norm cannot train on a single example, and hides no activation.
        module.training = not isinstance(module, nn.modules.batchnorm._NormBase)
    recorder.run(*arguments(example))
    training = [(call.module, call.activation) for call in recorder.calls]
    if training != evaluating:
        odd = [path for path, _ in (Counter(training) - Counter(evaluating)) or Counter(evaluating)]
        raise UnsupportedModelError(
            f"the model applies different activations in training and in evaluation (see {_label(odd[0])}): "
            "turn off auxiliary heads and randomly skipped layers"
        )


def _sites(calls: list[Call], needs_in_place: bool) -> list[Site]:
    found: list[Site] = []
    seen: Counter[tuple[str, bool]] = Counter()
    for c in calls:
        turn = seen[c.module, c.functional]
        seen[c.module, c.functional] += 1
        if c.is_site:
            name = c.inline.name if c.inline else c.activation
            between = None if c.in_place and needs_in_place else c.between
            found.append(Site(len(found) + 1, name, c.module, c.functional, turn, c.shape, c.feature_dim, between))
    return found


def _needs_in_place(recorder: Recorder, example: Example, outputs: list[Tensor]) -> bool:
    if not any(call.in_place for call in recorder.calls):
        return False
    poisoned = recorder.run(*arguments(example), poison=True)
    if any(call.device.type == "meta" for call in recorder.calls):
        return recorder.poison_touched
    return not all(torch.allclose(*pair, equal_nan=True) for pair in zip(outputs, poisoned, strict=True))


def survey(model: nn.Module, example: Example, first_rules: bool = False) -> Survey:
    """`first_rules` numbers the sites as stored work may have them: an output function is one, and no expression is."""
    _refuse_opaque(model)
    recorder = Recorder(duplicate(model), first_rules)
    with rehearsal(recorder.model):
        try:
            outputs = recorder.run(*arguments(example))
        except Exception as error:
            raise UnsupportedModelError(f"the model does not run on the example: {error}") from error
        calls, invocations = recorder.calls, recorder.invocations
        runs, callees = recorder.runs, dict(recorder.callees)
        if recorder.parameters_used & {id(parameter) for parameter in model.parameters()}:
            raise UnsupportedModelError("a copy of the model still uses the original's weights, through a closure")
        _refuse_hidden_branches(recorder)
        needs_in_place = _needs_in_place(recorder, example, outputs)
        _refuse_mode_dependence(recorder, example)
    return Survey(_sites(calls, needs_in_place), calls, invocations, runs, callees, needs_in_place)


def sites(model: nn.Module, example: Example) -> list[Site]:
    """Every place where `model` applies an activation to `example`, in execution order."""
    return survey(model, example).sites
