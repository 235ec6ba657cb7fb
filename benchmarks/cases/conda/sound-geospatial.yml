# smoke: import geopandas, rasterio, pyproj, shapely, h3, pyarrow, duckdb, rioxarray; from osgeo import gdal
# pyarrow is held back: its newest wheels load the host's libstdc++, on which conda's contourpy can then fail to import.
channels: [conda-forge]
dependencies:
  - python=3.11
  - gdal
  - geopandas
  - rasterio
  - pip
  - pip: [h3, pyarrow, duckdb, rioxarray]
