"""Tiny models with random weights, saved to folders as timm and transformers save them, and text to train them on."""

import csv
import json
import random

import safetensors.torch
import torch

GOOD, BAD = ["fine", "great", "lovely"], ["poor", "awful", "dull"]
FILLERS = ["the", "film", "was", "and", "a", "story", "very", "it", "cast", "plot"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *GOOD, *BAD, *FILLERS]
_LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
_TEXT = {"vocab_size": len(WORDS) + 2, "max_position_embeddings": 32, "pad_token_id": 0}
_GPT = {"bos_token_id": 2, "eos_token_id": 3}
CONFIGS = {
    "bert": ("AutoModelForMaskedLM", _LAYERS | _TEXT),
    "roberta": ("AutoModel", _LAYERS | _TEXT),
    "albert": ("AutoModel", _LAYERS | _TEXT | {"embedding_size": 8}),
    "t5": ("AutoModel", _TEXT | {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2}),
    "gpt2": ("AutoModelForCausalLM", _TEXT | _GPT | {"n_embd": 16, "n_layer": 2, "n_head": 2}),
    "llama": ("AutoModelForCausalLM", _LAYERS | _TEXT | _GPT),
    "vit": ("AutoModelForImageClassification", _LAYERS | {"image_size": 16, "patch_size": 8, "num_labels": 10}),
}


def write_timm(folder, architecture="test_efficientnet", **arguments):
    import timm

    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=10, **arguments)
    own = {key: model.pretrained_cfg[key] for key in ("input_size", "fixed_input_size", "classifier", "first_conv")}
    own |= {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.25, 2.0], "interpolation": "bicubic"}
    folder.mkdir(parents=True)
    config = {"architecture": architecture, "num_classes": 10, "pretrained_cfg": own, "model_args": arguments}
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    return model.eval()


def _write_tokenizer(folder, special):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if special:
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding(length=5)  # as sentence-transformers leaves its own
    tokenizer.enable_truncation(5)
    tokenizer.save(str(folder / "tokenizer.json"))


def write_huggingface(folder, kind, **saving):
    import transformers

    auto, settings = CONFIGS[kind]
    torch.manual_seed(0)
    model = getattr(transformers, auto).from_config(transformers.AutoConfig.for_model(kind, **settings))
    model.save_pretrained(folder, **saving)
    if kind == "vit":
        own = {"size": {"height": 16, "width": 16}, "image_mean": [0.5] * 3, "image_std": [0.25] * 3, "resample": 2}
        (folder / "preprocessor_config.json").write_text(json.dumps(own))
    else:
        _write_tokenizer(folder, special="Causal" not in auto)
    return model.eval()


def change_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def reviews(count=200):
    """One word in each text tells its label."""
    draws = random.Random(0)
    for number in range(count):
        words = [*draws.choices(FILLERS, k=draws.randint(3, 9)), draws.choice((GOOD, BAD)[number % 2])]
        draws.shuffle(words)
        label, stars = (("good", 4.5), ("bad", 1.5))[number % 2]
        yield {"id": number + 1, "review": " ".join(words), "label": label, "stars": stars + draws.random() / 10}


def write_rows(path, rows):
    rows = list(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
