"""Data sets on disk, and haze synthesis. `layouts` and `images` work without torch."""
