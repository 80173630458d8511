"""Photo and video files, and their metadata."""
