# Locked by abisolve (lock format 2) for these targets:
# - CPython 3.11 on manylinux_2_28_x86_64
# - CPython 3.11 on macosx_14_0_arm64
#
#    abisolve lock environment.yml
#
version: 1
metadata:
  content_hash:
    linux-64: "adff599825bf2a7b21c2e539c8361fdee4042b88f7b1515028d5f243a626df9a"
    osx-arm64: "7fae0ab27332dfd7e68f0bbe301a0771e93d9d5109a6af06c33c9870a277816d"
  channels:
  - {"url": "http://example.org/main", "used_env_vars": []}
  platforms: ["linux-64", "osx-arm64"]
  sources: ["environment.yml"]
package:
- name: "python"
  version: "3.11.1"
  manager: "conda"
  platform: "linux-64"
  dependencies: {}
  url: "http://example.org/main/linux-64/python-3.11.1-0.conda"
  hash: {"md5": "97f14ec4d4676c864a6d08c59d6bca67", "sha256": "99fd2326c2fa298e823e3f3929d3514a48dffe207b6f44c7b1eb3e8ee73df66e"}
  category: "main"
  optional: false
- name: "libcore"
  # abisolve: held by addon 1.0: not 2.0, where addon/_ext.abi3.so needs 1 symbol that conda:libcore 2.0 lacks, such as core_a
  version: "1.0"
  manager: "conda"
  platform: "linux-64"
  dependencies: {}
  url: "http://example.org/main/linux-64/libcore-1.0-0.tar.bz2"
  hash: {"md5": "30b0c87e0fa73d0b710385fab0060dd3", "sha256": "13003cf85f689b88c7b049a8a27195ef11d563d5aa109759f741b63de7788282"}
  category: "main"
  optional: false
- name: "pip"
  version: "1.0"
  manager: "conda"
  platform: "linux-64"
  dependencies: {}
  url: "http://example.org/main/linux-64/pip-1.0-0.conda"
  hash: {"md5": "1d8f5c0dce34ee42e74a869b707ad092", "sha256": "9665923c39a0dbadd0aeb216426ea2d8851f3a4c12bc7a443c0820719e0f2861"}
  category: "main"
  optional: false
- name: "pycore"
  version: "1.0"
  manager: "conda"
  platform: "linux-64"
  dependencies: {"python": "", "libcore": "1.0.*"}
  url: "http://example.org/main/linux-64/pycore-1.0-0.conda"
  hash: {"md5": "5ca3091d212ca756252a8b91c055d2aa", "sha256": "1ea9a5d5ad836dcf594c4f24eaf88fc0fddcdcb8e1576117111bb56458ce976f"}
  category: "main"
  optional: false
- name: "addon"
  version: "1.0"
  manager: "pip"
  platform: "linux-64"
  dependencies: {"core": "*"}
  url: "http://example.org/simple/-/addon-1.0-cp38-abi3-manylinux_2_17_x86_64.whl"
  hash: {"sha256": "fec47b15b2ca152f3befe4e64ef9198e780807926ffc59c45b8ce36ef20622df"}
  category: "main"
  optional: false
- name: "plain"
  version: "1.0"
  manager: "pip"
  platform: "linux-64"
  dependencies: {}
  url: "http://example.org/simple/-/plain-1.0-py3-none-any.whl"
  hash: {"sha256": "bd3da057d482393ab6aa2601eab2a3954190221ad985ad8272df68cf40eb898d"}
  category: "main"
  optional: false
- name: "python"
  version: "3.11.1"
  manager: "conda"
  platform: "osx-arm64"
  dependencies: {}
  url: "http://example.org/main/osx-arm64/python-3.11.1-0.conda"
  hash: {"md5": "97f14ec4d4676c864a6d08c59d6bca67", "sha256": "99fd2326c2fa298e823e3f3929d3514a48dffe207b6f44c7b1eb3e8ee73df66e"}
  category: "main"
  optional: false
- name: "pip"
  version: "1.0"
  manager: "conda"
  platform: "osx-arm64"
  dependencies: {}
  url: "http://example.org/main/osx-arm64/pip-1.0-0.conda"
  hash: {"md5": "1d8f5c0dce34ee42e74a869b707ad092", "sha256": "9665923c39a0dbadd0aeb216426ea2d8851f3a4c12bc7a443c0820719e0f2861"}
  category: "main"
  optional: false
- name: "plain"
  version: "1.0"
  manager: "pip"
  platform: "osx-arm64"
  dependencies: {}
  url: "http://example.org/simple/-/plain-1.0-py3-none-any.whl"
  hash: {"sha256": "bd3da057d482393ab6aa2601eab2a3954190221ad985ad8272df68cf40eb898d"}
  category: "main"
  optional: false
