name: Release tools
description: Provides what `make release` needs, sets REGISTRY to the repository owner's, and logs in to it
runs:
  using: composite
  steps:
    - uses: conda-incubator/setup-miniconda@v3
      with: {miniforge-version: latest}
    - shell: bash
      env:
        TOKEN: ${{ github.token }}
      run: |
        sudo apt-get update -qq && sudo apt-get install -y -qq buildah
        echo "$CONDA/condabin" >>"$GITHUB_PATH"
        echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
        # Buildah, Helm, Syft and Cosign all read Docker's credentials.
        docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
