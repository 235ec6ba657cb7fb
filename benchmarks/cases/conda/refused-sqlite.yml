# refusal: sqlite3_deserialize
channels: [conda-forge]
dependencies: [python=3.11, sqlite=3.32.3]
