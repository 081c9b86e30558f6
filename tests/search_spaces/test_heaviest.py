from studies import designed

from search_spaces.heaviest import heaviest


def test_memory_is_measured_at_every_choice_with_the_highest_numbers():
    design = designed(
        model={"name": "mlp", "depth": 2, "width": {"low": 8, "high": 64}},
        activations=[{"name": "gated", "granularity": {"choices": ["layer", "node"]}}],
        placements=["all"],
        training={"batch_size": {"choices": [64, 512, 32]}},
    )
    found = [
        (
            network["model"]["width"],
            settings["batch_size"],
            *(c["activation"]["granularity"] for c in network["changes"]),
        )
        for network, settings in heaviest(design)
    ]
    assert found == [(64, 512), (64, 512, "layer"), (64, 512, "node")]


def test_the_heaviest_vit_has_the_smallest_patch_and_can_be_built():
    model = {"name": "vit", "patch": {"choices": [1, 2, 4]}, "depth": {"low": 1, "high": 3}}
    model |= {"width": {"choices": [8, 12]}, "heads": {"choices": [4, 8]}}
    found = [network["model"] for network, _ in heaviest(designed(model=model, activations=[]))]
    assert [(m["patch"], m["depth"], m["width"], m["heads"]) for m in found] == [(1, 3, 12, 4)]
