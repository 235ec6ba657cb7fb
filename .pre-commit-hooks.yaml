- id: abisolve-lock
  name: abisolve lock
  description: Bring the lock up to date with its requirements.
  entry: abisolve lock
  language: python
  files: ^(requirements\.(in|txt)|pyproject\.toml|pylock\.toml)$
  pass_filenames: false
- id: abisolve-lock-check
  name: abisolve lock --check
  description: Fail if the lock is out of date, or does not link.
  entry: abisolve lock --check
  language: python
  files: ^(requirements\.(in|txt)|pyproject\.toml|pylock\.toml)$
  pass_filenames: false
