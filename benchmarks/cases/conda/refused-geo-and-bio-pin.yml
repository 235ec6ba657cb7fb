# refusal: sqlite3_
# Every build of Python 3.11 needs a newer sqlite, so the search spends its tries on other builds of a large stack.
channels: [conda-forge]
dependencies:
  - python=3.11
  - gdal
  - rasterio
  - geopandas
  - fiona
  - cartopy
  - netcdf4
  - xarray
  - biopython
  - scikit-bio
  - scanpy
  - sqlite=3.32.3
  - pip
  - pip: [pysam]
