"""Blocks that backbones and necks are made of. Maps are [batch, channels, height, width] unless stated."""
