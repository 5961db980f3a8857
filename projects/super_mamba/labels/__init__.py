"""Labelled images, the COCO files that hold them, and conversion from other formats."""
