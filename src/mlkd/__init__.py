"""Haze removal for photos and video."""
