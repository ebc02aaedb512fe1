# Checks and builds each change, and publishes a tag. This passes actionlint, but has never run on GitHub.
#
# Before the first release, secure each package's name on PyPI, or rename the package. For each name, add this
# workflow as a trusted publisher, with the environment `pypi`. The root is never published, since it points
# at the checkout's folders.
#
# To make a release:
# 1. Set one version in every pyproject.toml and in native/CMakeLists.txt. For a new minor version, also move
#    the ranges by which the packages require each other. Run `.tools/bin/uv lock`.
# 2. In CHANGELOG.md, change the heading "Unreleased" to that version. Run `make api`, which records what the
#    release's docs promise.
# 3. Commit, and push the tag vVERSION. Once every job has passed, the workflow publishes all packages.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.command }} on ${{ matrix.python }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", command: .ci/run }
          - { python: "3.11", command: make test-installs }
          - { python: "3.10", command: make test-lowest }
          - { python: "3.11", command: make test-lowest } # The SDKs of Gemini and MCP start here.
          - { python: "3.14", command: make test }
    runs-on: ubuntu-24.04
    container: python:${{ matrix.python }}-bookworm # .ci/install names Debian's packages.
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Let git read a checkout that the runner's user owns
        run: git config --system safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/install
      - run: ${{ matrix.command }}

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make dist
      - name: Check that the tag names the packages' version
        if: github.ref_type == 'tag'
        run: ls "dist/agentcore_core-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-packages
          # The core's wheel here fits this machine alone. The next job builds those that are published.
          path: |
            dist/*.tar.gz
            dist/*-none-any.whl
          if-no-files-found: error

  wheels:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist-packages
      - run: pipx run cibuildwheel==4.4.0 agentcore_core-*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: wheelhouse/*.whl
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [check, wheels]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: pypi
    permissions:
      id-token: write # Trusted publishing: no token is stored.
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
