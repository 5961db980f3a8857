"""Writing GeoTIFFs for tests."""

import numpy as np
import rasterio

# Half-metre pixels in UTM zone 31N, from where its central meridian, 3 degrees east, meets the equator.
PLACE = dict(crs="EPSG:32631", transform=rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 0))


def write_geotiff(path, pixels, mask=None, palette=None, **options):
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    options = PLACE | dict(tiled=True, blockxsize=64, blockysize=64) | options
    with rasterio.open(path, "w", "GTiff", dtype=bands.dtype, **shape, **options) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
        if palette:
            file.write_colormap(1, palette)
    return path
