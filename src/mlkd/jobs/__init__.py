"""Whole pieces of work: a photo, a folder, a video, a live stream."""
