# smoke: import geopandas, rasterio, pyproj, shapely, h3, pyarrow, duckdb, rioxarray; from osgeo import gdal
channels: [conda-forge]
dependencies:
  - python=3.11
  - gdal
  - geopandas
  - rasterio
  - pip
  - pip: [h3, pyarrow, duckdb, rioxarray]
