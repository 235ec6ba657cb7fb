# smoke: import rasterio, geopandas, fiona, cartopy.crs, netCDF4, xarray, Bio.Align, skbio, scanpy, pysam; from osgeo import gdal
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
  - pip
  - pip: [pysam]
