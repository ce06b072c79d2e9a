# This has been checked with actionlint, and has not yet been run on GitHub.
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
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: tests
            command: .ci/run
          - name: release
            command: .ci/install musl qemu-user && npm run release
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: node:20-bookworm
      # The tests make network namespaces and mounts, and leave orphans to be reaped.
      options: --privileged --init
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          # The last release is built from history, as a peer.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$PWD" && npm install --global npm@11
      - run: ${{ matrix.command }}
      - if: matrix.name == 'release'
        uses: actions/upload-artifact@v4
        with:
          name: package
          path: sdp-net-*.tgz
          if-no-files-found: error
