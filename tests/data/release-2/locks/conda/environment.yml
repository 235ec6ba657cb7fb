channels: [http://example.org/main]
platforms: [linux-64, osx-arm64]
dependencies:
  - python
  - pip
  - pycore  # [linux]
  - pip:
      - plain
      - addon; sys_platform == 'linux'
