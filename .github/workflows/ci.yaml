name: CI
on:
  push: {branches: [main]}
  pull_request:
  workflow_call:
permissions: {contents: read}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container: {image: "debian:12", options: --init}
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends git ca-certificates make
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: git config --global --add safe.directory "$PWD"
      - uses: conda-incubator/setup-miniconda@v3
        with: {miniforge-version: latest}
      # Last on PATH, so that the build finds Debian's compiler, libraries and Python.
      - run: PATH="$PATH:$CONDA/condabin" .ci/run
