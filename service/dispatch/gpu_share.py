"""How much of a GPU each of a study's trials gets."""

from search_spaces.design import Design
from search_spaces.training import Training
from workers.messages import GPU_CONVERTERS, Numerics, Recipe


def share_of(per_gpu: int) -> float:
    return 10_000 // per_gpu / 10_000  # Ray keeps four decimals


def spread(fit: int, at_once: int, cards: int) -> float:
    """For `at_once` trials, of which `fit` fit on a card. Ray fills one card before it starts on the next."""
    return share_of(max(1, min(fit, at_once // max(1, cards))))


def larger(share: float) -> float:
    """Room for half as many trials."""
    return share_of(max(1, int(1 / share) // 2))


def to_measure(design: Design) -> list[Recipe]:
    from search_spaces.heaviest import heaviest

    # Unfused float32 needs the most, whatever the study goes on to use.
    numerics = Numerics(device="cuda", kernels="plain", converters=GPU_CONVERTERS)
    return [
        Recipe(
            network=network,
            training=Training(**training),
            seed=0,
            task=design.task,
            metric=design.metric.name,
            numerics=numerics,
        )
        for network, training in heaviest(design)
    ]
