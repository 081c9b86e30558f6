import pytest
from studies import designed

from actune.errors import InvalidStudy

VGG = {"name": "vgg", "blocks": [2, 2, 2]}


def test_arms_are_activations_at_placements_after_the_baseline():
    design = designed(model=VGG, activations=["relu", {"name": "gated", "granularity": "node"}], references=["mlp"])
    assert [(arm.name, arm.family, arm.sites) for arm in design.arms] == [
        ("baseline", "fixed", [1, 2, 3, 4, 5, 6]),
        ("relu@early", "fixed", [1, 2, 3]),
        ("relu@late", "fixed", [4, 5, 6]),
        ("gated(granularity=node)@early", "gated", [1, 2, 3]),
        ("gated(granularity=node)@late", "gated", [4, 5, 6]),
        ("reference:mlp", "fixed", [1, 2, 3, 4]),
    ]


def test_other_sites_keep_a_named_baseline():
    design = designed(baseline="gelu", placements="each")
    changes = design.configure(design.arms[2], {})[0]["changes"]
    assert [(c["activation"]["name"], c["placement"]) for c in changes] == [("gelu", "all"), ("gated", "sites:2")]


@pytest.mark.parametrize(
    ("shape", "model"), [((1, 8, 8), "vgg"), ((3, 224, 224), "vgg"), ((1, 40), "cnn1d"), ((7,), "mlp")]
)
def test_the_default_model_suits_the_data(shape, model):
    assert designed(shape, model=None).arms[0].model["name"] == model


def test_numbers_that_yaml_reads_as_text():
    training = designed(training={"lr": "1e-3", "weight_decay": {"low": "1e-5", "high": "1e-2", "log": True}}).training
    assert (training["lr"], training["weight_decay"]["low"]) == (0.001, 0.00001)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"activations": ["gatd"]}, "activations.0: unknown activation 'gatd': did you mean `gated`?"),
        ({"model": VGG, "placements": ["last:99"]}, "placements.0: 'last:99' asks for 99 sites, but the model has 6"),
        ({"model": {"name": "vgg", "width": 513}}, "model.width: must be at most 512, got 513"),
        ({"model": {"name": "vgg", "blocks": [1] * 4}}, "model.blocks: each block halves the image"),
        ({"model": {"name": "mlp", "depth": {"low": 1, "high": 3}}, "placements": ["early"]}, "selects no site"),
        ({"model": {"name": "resnet110", "width": 512}}, "but the limit is 700,000,000"),
        ({"model": 7}, "model: must be a name"),
        ({"sedes": 3}, "sedes: unknown key 'sedes': did you mean `seeds`?"),
        ({"search": {"samplr": "tpe"}}, "search.samplr: unknown key 'samplr': did you mean `sampler`?"),
        ({"search": {"pruner": "ash"}}, "search.pruner: unknown value 'ash': did you mean `asha`?"),
        ({"seeds": 0}, "seeds: must be greater than or equal to 1, got 0"),
        ({"seeds": True}, "seeds: cannot be true or false"),
        ({"training": {"epoch": 1}}, "training.epoch: unknown setting 'epoch': did you mean `epochs`?"),
        ({"training": {"epochs": 1.5}}, "training.epochs: must be a whole number, got 1.5"),
        ({"training": {"lr": "nan"}}, "training.lr: must be a finite number"),
        ({"training": {"lr": 0}}, "training.lr: must be above 0, got 0"),
        ({"training": {"lr": [0.1, 0.2]}}, "write {choices: [...]}"),
        ({"training": {"lr": {"low": 0.1}}}, "training.lr.high: is required"),
        ({"training": {"lr": {"low": 1, "high": 0.1}}}, "`low` must not be above `high`"),
        ({"training": {"momentum": {"low": 0, "high": 0.9, "log": True}}}, "a log range needs `low` above 0"),
        ({"training": {"lr": {"low": 0.1, "high": 1}}, "search": {"sampler": "grid"}}, "a `step` for `lr`"),
        (
            {"training": {"epochs": {"low": 1, "high": 9}}, "search": {"sampler": "grid", "trials_per_arm": 4}},
            "more cells",
        ),
        (
            {"activations": [{"name": "fractional_relu", "order": {"low": -1, "high": 1}}]},
            "order: must lie within `bounds`",
        ),
        ({"activations": ["gelu", "gelu"]}, "listed twice"),
        ({"search": {"objectives": ["accuracy", "latency"]}}, "needs `mode: search`"),
        ({"resources": {"gpus": 1.5}}, "resources.gpus"),
        ({"shape": (5,), "training": {"augment": "crop"}}, "training.augment: needs images"),
    ],
)
def test_a_bad_study_is_refused_by_field_value_and_rule(spec, message):
    with pytest.raises(InvalidStudy) as refusal:
        designed(**spec)
    assert message in str(refusal.value)


def test_one_refusal_names_every_field():
    with pytest.raises(InvalidStudy) as refusal:
        designed(activations=["gatd"], placements=["lat"], training={"lr": -1})
    assert [error.field for error in refusal.value.errors] == ["training.lr", "activations.0", "placements.0"]
