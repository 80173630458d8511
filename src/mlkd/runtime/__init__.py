"""Inference without torch: the `Dehazer`, its back ends and the field."""
