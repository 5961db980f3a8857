"""From feature maps to boxes and losses."""
