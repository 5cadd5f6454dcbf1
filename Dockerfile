# One image for every role. docs/install.md says how to build it, and how to include Argo CD's health scripts.

FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/install-packages scripts/packages.txt scripts/
RUN scripts/install-packages build
COPY . .
RUN make -j"$(nproc)" image-root DESTDIR=/image

# Debian has neither. Both are static programs, and these are the versions that the tests have run.
FROM condaforge/miniforge3:24.11.3-0 AS tools
ARG HELM_VERSION=3.19.0
ARG KUSTOMIZE_VERSION=5.8.1
ENV CONDA_PKGS_DIRS=/packages
RUN conda create -y -q -p /tools --override-channels -c conda-forge \
        "kubernetes-helm=$HELM_VERSION" "kustomize=$KUSTOMIZE_VERSION" \
    && mkdir /licenses \
    && cp -R /packages/kubernetes-helm-*/info/licenses /licenses/helm \
    && cp -R /packages/kustomize-*/info/licenses /licenses/kustomize

FROM debian:12-slim
# Argo CD's uid and home. ssh refuses to run as a user that /etc/passwd lacks.
RUN groupadd --gid 999 argocd \
    && useradd --system --uid 999 --gid 999 --create-home --home-dir /home/argocd argocd
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        tini git ca-certificates tzdata git-lfs openssh-client gpg connect-proxy libjsonnet0 \
        libarchive13 libcurl4 libevent-core-2.1-7 libevent-extra-2.1-7 libevent-openssl-2.1-7 libgit2-1.5 \
        libhiredis0.14 libjansson4 libjq1 liblua5.1-0 libnghttp2-14 libpcre2-8-0 libprotobuf-c1 libssl3 libxxhash0 \
        libyaml-0-2 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && mkdir -p /app/config/ssh /app/config/tls /app/config/gpg/source
COPY --from=tools /tools/bin/helm /tools/bin/kustomize /usr/local/bin/
COPY --from=tools /licenses /usr/local/share/doc/
COPY --from=build /image /
# Fails the build if a library is missing.
RUN flotilla version && argocd version && helm version && kustomize version

ENV FLOTILLA_HEALTH_SCRIPTS=/usr/local/share/flotilla/health-scripts
USER 999
WORKDIR /home/argocd
# Argo CD's Pods give the program as their first argument.
ENTRYPOINT ["/usr/bin/tini", "--"]
CMD ["flotilla", "up"]
