"""Running a trained detector: from a batch of 8-bit images to boxes."""
