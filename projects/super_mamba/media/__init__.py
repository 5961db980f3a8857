"""Pixels in and out: images, rasters and videos, and their bands, stretch and scale."""
