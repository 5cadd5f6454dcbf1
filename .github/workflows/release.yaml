# A tag vX.Y.Z pushes the signed images and chart, and drafts a release with the other files. See docs/releasing.md.
name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  image:
    needs: test
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions: {contents: read, packages: write, id-token: write}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: The tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(make -s version)"
      - uses: ./.github/actions/release-tools
      - run: make health-scripts release-image
      - name: The package installs and runs
        run: |
          docker run --rm -v "$PWD/build/release:/release:ro" debian:12-slim \
            sh -c 'apt-get update -qq && apt-get install -y -qq /release/*.deb && flotilla version'
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.runner }}", path: build/release, if-no-files-found: error}

  publish:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions: {contents: write, packages: write, id-token: write}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: ./.github/actions/release-tools
      - uses: actions/download-artifact@v4
        with: {path: build/release, merge-multiple: true}
      - run: make release-index
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes build/release/*
