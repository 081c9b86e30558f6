from types import SimpleNamespace

import pytest

from service.dispatch.numerics import numerics_for
from workers import node


@pytest.mark.parametrize(
    ("hardware", "asked", "precision", "winograd"),
    [
        ({"bf16": True, "avx2": True, "amx": False}, "auto", "bf16", True),
        ({"bf16": False, "avx2": True, "amx": False}, "auto", "fp32", True),
        ({"bf16": True, "avx2": True, "amx": True}, "auto", "bf16", False),
        ({"bf16": True, "avx2": True, "amx": True}, "fp32", "fp32", True),
        ({"bf16": False, "avx2": False, "amx": False}, "auto", "fp32", False),
        ({"device": "cuda", "bf16": True}, "auto", "bf16", False),
    ],
)
def test_a_study_takes_what_suits_its_hardware(hardware, asked, precision, winograd):
    study = SimpleNamespace(
        spec={"precision": asked},
        design={"training": {"epochs": 3, "batch_size": 128}},
        progress={"total": 10},
        resources={"cpus": 1},
    )
    data = {"shape": [3, 32, 32], "sizes": {"train": 1000}}
    chosen = numerics_for(study, SimpleNamespace(hardware=node.hardware(False) | hardware, data=data))
    assert (chosen.precision, "winograd" in chosen.converters) == (precision, winograd)


def test_lbfgs_keeps_float32_unless_asked():
    design = {"training": {"optimizer": "lbfgs", "steps": 3}}
    study = SimpleNamespace(spec={"precision": "auto"}, design=design, progress={"total": 1}, resources={"cpus": 1})
    data = {"shape": [3, 32, 32], "sizes": {"train": 1000}}
    found = SimpleNamespace(hardware=node.hardware(False) | {"bf16": True}, data=data)
    assert numerics_for(study, found).precision == "fp32"
