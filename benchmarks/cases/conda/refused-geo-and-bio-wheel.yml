# refusal: was built against NumPy 1
# The wheel cannot start under any of the two dozen releases of NumPy 2.
channels: [conda-forge]
dependencies:
  - python=3.11
  - numpy>=2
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
  - pip
  - pip: [pysam, cyvcf2==0.30.22]
