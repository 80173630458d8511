"""Training and ablations. Needs only torch, NumPy, Pillow, safetensors and TensorBoard."""
