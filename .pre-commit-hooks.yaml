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
- id: abisolve-fix
  name: abisolve fix
  description: Add the bounds that make a project link.
  entry: abisolve fix
  language: python
  files: (^|/)(pyproject\.toml|pixi\.toml|requirements\.(in|txt)|environment\.ya?ml|(uv|poetry|pdm|pixi)\.lock)$
  pass_filenames: false
- id: abisolve-fix-check
  name: abisolve fix --check
  description: Fail if a project does not link, and print the bounds that it needs.
  entry: abisolve fix --check
  language: python
  files: (^|/)(pyproject\.toml|pixi\.toml|requirements\.(in|txt)|environment\.ya?ml|(uv|poetry|pdm|pixi)\.lock)$
  pass_filenames: false
