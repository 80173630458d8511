"""Dehazing a video, from any source to any target. It needs the `video` extra."""
