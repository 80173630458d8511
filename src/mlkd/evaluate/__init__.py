"""Scoring any image-to-image callable against ground truth."""
