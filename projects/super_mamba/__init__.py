"""Small-object detection in aerial and infrared images. Importing this package loads no heavy library."""

__version__ = "0.1.0"
