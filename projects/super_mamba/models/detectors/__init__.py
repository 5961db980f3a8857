"""Whole networks, where MMDetection has none that fits."""
