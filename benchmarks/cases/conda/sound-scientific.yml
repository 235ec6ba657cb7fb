# smoke: import numpy, scipy.linalg, scipy.sparse, pandas, sqlite3, ssl
channels: [conda-forge]
dependencies: [python=3.11, numpy, scipy, pandas]
