"""Detection in images of any size: the tile grid, and merging the tiles' boxes. It needs no MMDetection."""
