import shutil
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from model_folders import CONFIGS, WORDS, change_config, write_huggingface, write_timm
from PIL import Image
from torch import nn

from actune import model_files, network
from actune.errors import ActuneError, SettingError
from actune.models import MODELS
from actune.models.fine_tuned import Pictures
from actune.subwords import PADDING

VOCABULARY = len(WORDS) + 2
SHAPES = {"timm": (3, 8, 8), "vit": (3, 8, 8)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each kind's folder, and the model that was saved there."""
    root = tmp_path_factory.mktemp("models")
    models = {kind: write_huggingface(root / kind, kind) for kind in CONFIGS} | {"timm": write_timm(root / "timm")}
    return {kind: (root / kind, model) for kind, model in models.items()}


@pytest.fixture
def copy(saved, tmp_path):
    return lambda kind: shutil.copytree(saved[kind][0], tmp_path / kind)


def choice(folder, **settings):
    own = {"name": "timm", "size": 32} if folder.name == "timm" else {"name": "huggingface"}
    return MODELS.complete({**own, "id": str(folder), **settings})


def built(folder, outputs=10, activation=None, shape=None, **settings):
    shape = shape or SHAPES.get(folder.name, (12,))
    changes = [{"activation": activation, "placement": "all"}] if activation else []
    return network.build(
        {"model": choice(folder, **settings), "changes": changes}, shape, outputs, tokens=not shape[1:]
    )


def examples(kind):
    return torch.rand(4, *SHAPES[kind]) if kind in SHAPES else torch.randint(1, len(WORDS), (4, 12))


@pytest.mark.parametrize(("kind", "head"), [("timm", "classifier."), ("vit", "classifier.")])
def test_the_body_is_loaded_and_the_head_is_new_even_with_as_many_classes(saved, kind, head):
    folder, original = saved[kind]
    loaded, scratch = (built(folder, pretrained=flag).network.state_dict() for flag in (True, False))
    assert {name: value.shape for name, value in scratch.items()} == {n: v.shape for n, v in loaded.items()}
    for name, value in original.state_dict().items():
        if value.dim() > 1:
            assert torch.equal(loaded[name], value) != name.startswith(head), name
            assert not torch.equal(scratch[name], value), name


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("freeze", [False, True])
def test_a_language_model_starts_as_it_was_saved(saved, kind, freeze):
    folder, original = saved[kind]
    tokens = examples(kind)
    torch.testing.assert_close(built(folder, VOCABULARY, freeze=freeze).eval()(tokens), original(tokens).logits)


def test_shards_in_half_precision_are_trained_in_float32(tmp_path):
    original = write_huggingface(tmp_path / "gpt2", "gpt2").to(torch.bfloat16)
    original.save_pretrained(tmp_path / "shards", max_shard_size="5KB")
    assert len(model_files.weight_names(str(tmp_path / "shards"))) > 1
    tokens = examples("gpt2")
    torch.testing.assert_close(built(tmp_path / "shards", VOCABULARY).eval()(tokens), original.float()(tokens).logits)


@pytest.mark.parametrize("kind", ["bert", "roberta", "albert", "t5", "gpt2"])
def test_padding_changes_nothing(saved, kind):
    model, tokens = built(saved[kind][0], activation="gelu").eval(), examples(kind)
    padded = tokens.clone()
    padded[0, 5:], padded[1] = PADDING, PADDING
    torch.testing.assert_close(model(padded)[:1], model(tokens[:1, :5]))
    assert not torch.allclose(model(padded)[0], model(tokens)[0])
    model.train()(padded).sum().backward()  # with a text that has no tokens
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize(
    ("kind", "outputs", "names"),
    [
        ("bert", 3, ["gelu"] * 2),
        ("albert", 3, ["new_gelu"] * 2),
        ("t5", 3, ["relu"] * 2),
        ("gpt2", VOCABULARY, ["new_gelu"] * 2),
        ("llama", VOCABULARY, ["silu"] * 2),
        ("vit", 3, ["gelu"] * 2),
    ],
)
def test_sites_are_the_same_on_shapes_alone(saved, monkeypatch, kind, outputs, names):
    model, shape = choice(saved[kind][0]), SHAPES.get(kind, (12,))
    real = network.survey_model(model, shape, outputs, tokens=kind != "vit").sites
    assert [site.activation for site in real] == names
    monkeypatch.setattr(network, "_FEW_VALUES", 0)
    monkeypatch.setattr(network, "_MOST_VALUES_TO_RUN", 0)
    assert network.survey_model(model | {"freeze": True}, shape, outputs, tokens=kind != "vit").sites == real


def test_a_survey_reads_no_weights(copy):
    folder = copy("timm")
    (folder / "model.safetensors").write_bytes(b"damaged")
    sites = network.survey_model(choice(folder), (1, 8, 8), 3).sites
    assert sites[0].module == "network.bn1.act"  # inside the batch norm
    with pytest.raises(ActuneError, match="model.safetensors .* is damaged"):
        built(folder)


@pytest.mark.parametrize(("kind", "outputs"), [("timm", 3), ("vit", 3), ("albert", 3), ("gpt2", VOCABULARY)])
def test_with_a_frozen_body_only_the_head_and_the_activations_change(saved, kind, outputs):
    model = built(saved[kind][0], outputs, "gated", freeze=True).train()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    model(examples(kind)).square().sum().backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0 if parameter.grad is None else 1e3 * parameter.grad
    changed = {name for name, value in model.state_dict().items() if not torch.equal(value, before[name])}
    gates = {name: module for name, module in model.named_modules() if type(module).__name__ == "Gated"}
    head = {name for name in before if name.split(".")[1] in ("classifier", "head", "lm_head")}
    assert gates and head and changed == head | {f"{name}.weight" for name in gates}
    assert all(module.training for module in gates.values())


def test_batch_norm_learns_unless_frozen(saved):
    norms = [module for module in built(saved["timm"][0]).modules() if isinstance(module, nn.BatchNorm2d)]
    assert norms and all(norm.training for norm in norms)


@pytest.mark.parametrize("sides", [(8, 8), (40, 40), (24, 48)])
@pytest.mark.parametrize("cubic", [True, False])
def test_pictures_are_scaled_as_pillow_does(sides, cubic):
    grey = np.random.default_rng(0).random(sides, np.float32)
    width = 16 * sides[1] // sides[0]
    scaled = np.asarray(Image.fromarray(grey).resize((width, 16), Image.BICUBIC if cubic else Image.BILINEAR))
    centre = torch.tensor(scaled[:, (width - 16) // 2 :][:, :16])
    pictures = Pictures((1, *sides), (16, 16), [0.1, 0.2, 0.3], [0.5, 1.0, 2.0], cubic)
    expected = torch.stack([(centre - 0.1) / 0.5, centre - 0.2, (centre - 0.3) / 2])
    torch.testing.assert_close(pictures(torch.tensor(grey)[None, None])[0], expected, atol=1e-4, rtol=0)


def test_each_model_has_its_own_preprocessing(saved):
    white = torch.ones(1, 3, 8, 8)
    from_timm, from_vit = (built(saved[kind][0]).preprocessing(white) for kind in ("timm", "vit"))
    torch.testing.assert_close(from_timm, torch.tensor([1.8, 3.2, 0.35]).view(1, 3, 1, 1).expand(1, 3, 32, 32))
    torch.testing.assert_close(from_vit, torch.full((1, 3, 16, 16), 2.0))
    assert built(saved["timm"][0], size=None).preprocessing(white).shape[2:] == (160, 160)


def test_a_transformer_takes_another_size(saved, tmp_path):
    write_timm(tmp_path / "timm", "test_vit", depth=1)
    for folder in (tmp_path / "timm", saved["vit"][0]):
        assert built(folder, 3, size=48)(examples("vit")).shape == (4, 3)


def test_many_examples_are_scored_as_few_are(saved):
    model, pictures = built(saved["vit"][0], activation="gated").eval(), torch.rand(70, 3, 8, 8)
    whole = model(pictures)
    with torch.no_grad():
        torch.testing.assert_close(model(pictures), whole)


@pytest.mark.parametrize("kind", ["timm", "bert"])
def test_a_missing_weight_is_never_left_random(copy, kind):
    folder = copy(kind)
    state = {name: value.clone() for name, value in safetensors.torch.load_file(folder / "model.safetensors").items()}
    lost = next(name for name in state if name.endswith(("conv_stem.weight", "query.weight")))
    del state[lost]
    safetensors.torch.save_file(state, folder / "model.safetensors")
    with pytest.raises(ActuneError, match=lost.split(".")[-2]):
        built(folder, 3)


@pytest.mark.parametrize(
    ("kind", "changes", "arguments", "message"),
    [
        ("bert", {"model_type": "own", "auto_map": {"AutoModel": "own.Own"}}, {}, "needs code from outside"),
        ("bert", {"model_type": "rwkv"}, {}, "needs code from outside"),
        ("bert", {"quantization_config": {"quant_method": "eetq"}}, {}, "is quantised"),
        ("bert", {"vision_config": {"model_type": "vit"}}, {}, "has several parts"),
        ("bert", {"model_type": "wav2vec2"}, {}, "is not a text encoder"),
        ("bert", {}, {"outputs": VOCABULARY}, "is not a causal language model"),
        ("bert", {}, {"shape": (3, 8, 8)}, "needs text"),
        ("bert", {}, {"shape": (33,)}, "context: must be at most 32"),
        ("roberta", {}, {"shape": (32,)}, "context: must be at most 31"),
        ("bert", {}, {"size": 64}, "size: is for pictures"),
        ("vit", {}, {"context": 64}, "context: is for text"),
        ("vit", {}, {"shape": (12,)}, "needs images"),
        ("timm", {}, {"shape": (2, 8, 8)}, "3 channels or grey ones"),
        ("timm", {"architecture": "none"}, {}, "has no architecture 'none'"),
    ],
)
def test_refusals(copy, kind, changes, arguments, message):
    change_config(folder := copy(kind), **changes)
    with pytest.raises(SettingError, match=message):
        built(folder, **arguments)


@pytest.mark.parametrize(("kind", "name", "other"), [("timm", "huggingface", "timm"), ("vit", "timm", "huggingface")])
def test_the_other_library_is_named(saved, kind, name, other):
    with pytest.raises(SettingError, match=f"use `name: {other}`"):
        MODELS.build({"name": name, "id": str(saved[kind][0])}, (3, 8, 8), 2)


def test_a_config_cannot_name_code_to_run(copy):
    folder = copy("bert")
    (folder / "own.py").write_text("raise SystemExit('it ran')")
    change_config(folder, auto_map={"AutoModel": "own.Own"}, attn_implementation="own/kernel")
    body = built(folder).network.body
    assert type(body).__module__.startswith("transformers.models.bert") and body.config._attn_implementation == "sdpa"


@pytest.mark.parametrize(("extra", "library"), [("timm", "timm"), ("huggingface", "transformers")])
def test_a_missing_library_gives_the_install_line(monkeypatch, request, extra, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(SettingError, match="pip install") as refusal:
        MODELS.build({"name": extra, "id": "any"}, (3, 8, 8), 2)
    assert f"{request.config.rootpath}[{extra}]" in str(refusal.value)
