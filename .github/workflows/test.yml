name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  ATOMICFILE_ARTIFACTS: ${{ github.workspace }}/crash-artifacts

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        go: ["1.25.x", stable]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: ${{ matrix.go }}
      - run: go test ./...
      - run: go test -race ./...
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: crashes-${{ matrix.os }}-${{ matrix.go }}
          path: crash-artifacts
          include-hidden-files: true

  everything:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the side-by-side run builds the released commit
      - uses: actions/setup-go@v5
        with:
          go-version: stable
      - run: sudo --preserve-env=ATOMICFILE_ARTIFACTS env "PATH=$PATH" GOFLAGS=-buildvcs=false .ci/run
      - if: failure()
        run: sudo chmod -R a+rX crash-artifacts
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: crashes-everything
          path: crash-artifacts
          include-hidden-files: true
