# smoke: import sqlite3, osgeo.gdal
# conda's solver pairs the newest libsqlite with an sqlite from before the two were split, and both install
# lib/libsqlite3.so.0. If sqlite is linked last, GDAL fails with: undefined symbol: sqlite3_total_changes64.
channels: [conda-forge]
dependencies:
  - python=3.10
  - gdal
