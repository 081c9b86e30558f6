"""Replaces the activations at chosen sites."""

import functools
import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from actune.activations import ACTIVATIONS, entry_of
from actune.adaptation import gated_units, methods, routing
from actune.adaptation.call import Call
from actune.adaptation.preserving import preserving
from actune.adaptation.recognition import as_site, is_declared
from actune.adaptation.site import Site
from actune.adaptation.surroundings import Rule, initialise_layers
from actune.adaptation.survey import Example, Survey, arguments, duplicate, rehearsal, survey
from actune.errors import SettingError, UnsupportedModelError
from actune.options import Choice
from actune.placement import select

_HOOKS = [name for name in vars(nn.Identity()) if name.startswith("_forward")]
_NUMBER = "_actune_site_number"


def placed(model: nn.Module) -> dict[int, nn.Module]:
    """The activations that `swap` put in `model`, by site number."""
    found = {vars(module)[_NUMBER]: module for module in model.modules() if _NUMBER in vars(module)}
    return {number: found[number] for number in sorted(found)}


def _put_in_place_of(model: nn.Module, old: nn.Module, new: nn.Module) -> None:
    for name in _HOOKS:
        hooks = getattr(old, name)
        getattr(new, name).update(hooks)
        hooks.clear()
    for parent in list(model.modules()):
        for holder in (parent._modules, parent.__dict__):
            holder.update({name: new for name, value in holder.items() if value is old})


def _build(found: Survey, site: Site, choice: Choice, preserved: nn.Module | None) -> nn.Module:
    """`preserved` is the module at the site, if the new activation is to start as the old one."""
    call = found.calls_beside(site)[site.call]
    if call.inline and not call.inline.replaceable:
        raise UnsupportedModelError(
            f"site {site.number} is {site.activation} written as an expression around `{site.module}`, and cannot be "
            "replaced as a whole: write it with functions in one module, or as an activation module"
        )
    module = ACTIVATIONS.build(choice, site)
    if preserved is not None:
        module = preserving(module, site, call, preserved)
    vars(module)[_NUMBER] = site.number
    if not entry_of(choice).resizes:  # in a gated unit, the site is the activation inside
        as_site(module)
    module = module.to(call.device)
    if call.dtype == torch.float64:
        module = module.double()
    write_back = call.in_place and found.needs_in_place
    if write_back or call.overwritten:
        module = routing.Isolated(module, write_back)
    if call.inline:
        module = routing.WholeExpression(module, call.inline.input_scale, call.inline.output_scale)
    return module


def _kept(call: Call, old: nn.Module, replaced: set[Call]) -> nn.Module:
    """What stands for a call that is not itself replaced."""
    if not call.functional:
        return old
    return routing.Superseded() if call.part_of in replaced else routing.Unchanged()


def _scope(found: Survey, site: Site) -> str:
    """The innermost module that runs once, and during which all of these calls are made."""
    common = os.path.commonprefix([call.callers for call in found.calls_beside(site)])  # noqa: RUF071
    return next(path for path in reversed(common) if found.runs[path] == 1)


def _disable_fused_transformers(model: nn.Module) -> None:
    # In inference these layers run one fused operator with ReLU or GELU built in.
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False


def _verify(model: nn.Module, example: Example, built: Mapping[Site, nn.Module]) -> None:
    ran: list[nn.Module] = []
    hooks = [module.register_forward_pre_hook(lambda m, _: ran.append(m)) for module in built.values()]
    args, kwargs = arguments(example)
    try:
        with rehearsal(model):
            model(*args, **kwargs)
    except Exception as error:
        raise UnsupportedModelError(f"the model no longer runs with its activations replaced: {error}") from error
    finally:
        for hook in hooks:
            hook.remove()
    for site, module in built.items():
        if ran.count(module) != 1:
            raise UnsupportedModelError(
                f"site {site.number} (`{site.module}`) could not be replaced: the model reaches that "
                "activation other than as a submodule, perhaps through a plain list"
            )


def _rules(built: Mapping[Site, nn.Module], choices: Mapping[int, Choice]) -> dict[nn.Module, Rule]:
    rules: dict[nn.Module, Rule] = {}
    for site, module in built.items():
        settings = ACTIVATIONS.complete(choices[site.number])
        if rule := ACTIVATIONS[settings.pop("name")].initialise:
            rules[next(filter(is_declared, module.modules()))] = functools.partial(rule, **settings)
    return rules


def swap(
    model: nn.Module,
    example: Example,
    found: Survey,
    choices: Mapping[int, Choice],
    *,
    initialise: bool = False,
    preserve: bool = False,
) -> nn.Module:
    """Change `model`, whose survey is `found`, to use `choices` by site number. Use the model returned."""
    resized = [site for site in found.sites if site.number in choices and entry_of(choices[site.number]).resizes]
    for site in resized:
        gated_units.check_site(site, preserve)
    modules = dict(model.named_modules())
    for module in modules.values():
        vars(module).pop(_NUMBER, None)
    built = {
        site: _build(found, site, choices[site.number], modules[site.module] if preserve else None)
        for site in found.sites
        if site.number in choices
    }
    groups: defaultdict[tuple[bool, str], dict[int, Site]] = defaultdict(dict)
    for site in built:
        groups[site.functional, site.module][site.call] = site
    replaced = {found.calls_beside(site)[site.call] for site in built}
    counted: list[tuple[Site, routing.PerCall]] = []
    # Modules first: the pauses that functional calls need go on the modules that will really run.
    for (functional, path), by_call in sorted(groups.items()):
        first, old = next(iter(by_call.values())), modules[path]
        noted = found.calls_beside(first)
        calls = [
            built[by_call[turn]] if turn in by_call else _kept(call, old, replaced) for turn, call in enumerate(noted)
        ]
        if functional:
            new: nn.Module = routing.FunctionalCalls(path, calls)
            assert isinstance(new, routing.FunctionalCalls)
            new.counts_erf = any(call.activation == "erf" for call in noted)
            routing.intercept(old, new, [modules[callee] for callee in found.callees.get(path, ())])
        else:
            new = modules[path] = calls[0] if len(calls) == 1 else routing.PerCall(path, calls)
            _put_in_place_of(model, old, new)
        new.train(old.training)
        if isinstance(new, routing.PerCall):
            counted.append((first, new))
    for first, per_call in counted:
        scope = _scope(found, first)
        routing.count_within(modules[scope], per_call)
        methods.route(modules, scope, per_call, found.calls_beside(first), found.invocations)
    model = modules[""]
    gated_units.make_room(modules, resized)
    _disable_fused_transformers(model)
    _verify(model, example, built)
    if initialise and (rules := _rules(built, choices)):
        initialise_layers(model, example, rules)
    return model


def adapt(
    model: nn.Module,
    example: Example,
    activation: Choice | Mapping[int, Choice] = "gated",
    placement: str = "all",
    *,
    initialise: bool = False,
    preserve: bool = False,
    **settings: Any,
) -> nn.Module:
    """A copy of `model` with `activation` at the sites of `placement`. The original is left as it was.

    `activation` is a name, or a mapping with `name` and settings; settings may also be keywords. A mapping
    from site numbers to such activations gives each site its own. With `initialise`, an activation whose paper
    has its own initialisation, such as `sine`, draws new weights for the layers next to its sites. With `preserve`, a
    learned activation starts as the function that its site had, so that a trained model's outputs do not change.
    A gated unit such as `swiglu` resizes the layers next to its sites, so the model then has to be trained anew.
    """
    found = survey(model, example)
    if not found.sites:
        raise UnsupportedModelError(
            "the model applies no activation to the example, other than gates and functions on its output"
        )
    if isinstance(activation, Mapping) and all(isinstance(key, int) for key in activation):
        if placement != "all":
            raise SettingError("cannot be combined with activations by site number", "placement")
        select("sites:" + "+".join(map(str, activation)), len(found.sites))
        by_site: Mapping[Any, Any] = activation
    else:
        by_site = dict.fromkeys(select(placement, len(found.sites)), activation)
    choices = {
        number: {**({"name": choice} if isinstance(choice, str) else choice), **settings}
        for number, choice in by_site.items()
    }
    return swap(duplicate(model), example, found, choices, initialise=initialise, preserve=preserve)
