"""CPU kernels for whole layers: batch norm, convolution, pooling and dense layers. `workers.fusion` applies them."""
