import pytest
import torch
from runs import VGG, start

from workers import verification
from workers.kernels import batch_norm, convolution

MLP = {"name": "mlp", "depth": 2, "width": 32, "dropout": 0.3}


def disagreement(data, model, activation, precision="fp32"):
    run = start(data, model, activation, numerics={"precision": precision}, placement="all")
    return verification.disagreement(run.recipe, data)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(("model", "activation"), [(MLP, "gelu"), (VGG, "gated"), ("resnet20", "fractional_softplus")])
def test_the_fast_paths_agree_with_the_plain_one(digits, model, activation, precision):
    assert disagreement(digits, model, activation, precision) is None


def test_a_wrong_gradient_of_a_shape_alone_is_found(digits, monkeypatch):
    monkeypatch.setattr(batch_norm, "not_outward", lambda gradient, *_: -gradient)
    assert "the gradient of `" in disagreement(digits, VGG, "fractional_softplus")


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("wrong", [lambda y: y.flip(2), lambda y: y * torch.nan, lambda y: 1 / 0])
def test_a_wrong_convolution_is_found(digits, monkeypatch, precision, wrong):
    right = convolution.convolved
    monkeypatch.setattr(convolution, "pays", lambda *_: True)
    monkeypatch.setattr(convolution, "convolved", lambda *arguments: wrong(right(*arguments)))
    assert disagreement(digits, VGG, "relu", precision)
