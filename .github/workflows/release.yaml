# A tag vX.Y.Z makes a draft release with the packages, the static sidecars and the chart.
name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: read}

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: debian:12
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends git ca-certificates make
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: git config --global --add safe.directory "$PWD"
      - name: The tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(make -s version)"
      - name: Build
        run: |
          make deb sidecar DEB_DIR=dist
          sidecar="dist/flotilla-cmp-server-linux-$(dpkg --print-architecture)"
          cp build/flotilla-cmp-server "$sidecar"
          cp build/flotilla-cmp-server.LICENSES "$sidecar.LICENSES"
      - name: The package installs and runs
        run: apt-get install -y -qq ./dist/*.deb && flotilla version
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.runner }}", path: dist, if-no-files-found: error}

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: The image builds
        run: docker build .
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm package deploy/chart --destination dist
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/* SHA256SUMS
