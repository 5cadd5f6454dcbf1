# One image for every role. docs/install.md says how to build it.

# Debian 12 has neither Helm nor Kustomize, and its Go is too old for go-jsonnet. Argo CD's init container runs
# `/bin/cp --update=none`, which needs a later coreutils than Debian 12's.
FROM condaforge/miniforge3:24.11.3-0 AS tools
ARG HELM_VERSION=3.19.0
ARG KUSTOMIZE_VERSION=5.8.1
ENV CONDA_PKGS_DIRS=/packages
RUN conda create -y -q -p /tools --override-channels -c conda-forge \
        "kubernetes-helm=$HELM_VERSION" "kustomize=$KUSTOMIZE_VERSION" coreutils=9.11 \
    && mkdir /licenses \
    && cp -R /packages/kubernetes-helm-*/info/licenses /licenses/helm \
    && cp -R /packages/kustomize-*/info/licenses /licenses/kustomize \
    && cp -R /packages/coreutils-*/info/licenses /licenses/cp
# Go's modules are fetched here too, with whatever CA conda was told to trust.
COPY jsonnet /jsonnet
RUN conda create -y -q -p /go --override-channels -c conda-forge go-nocgo=1.26 \
    && SSL_CERT_FILE="${CONDA_SSL_VERIFY:-}" GOMODCACHE=/go/modules /go/bin/go -C /jsonnet mod download

FROM debian:12-slim AS build
WORKDIR /src
COPY scripts/install-packages scripts/packages.txt scripts/
RUN scripts/install-packages build image
COPY --from=tools /go /go
COPY scripts/build-jsonnet scripts/
COPY jsonnet jsonnet
RUN PATH="$PATH:/go/bin" GOMODCACHE=/go/modules scripts/build-jsonnet build
COPY Makefile LICENSE ./
COPY mk/sidecar.mk mk/
COPY proto proto
COPY src src
RUN make -j"$(nproc)" binary sidecar-files
COPY . .
# HEALTH_SCRIPTS=none builds without Argo CD's health scripts.
ARG HEALTH_SCRIPTS=default
RUN if [ "$HEALTH_SCRIPTS" = none ]; then rm -rf health-scripts; else test -d health-scripts || make health-scripts; fi
RUN make image-root DESTDIR=/image

# `make release` takes its other files from here, so that they hold the very programs that the image does.
FROM build AS packages
ARG DEBEMAIL
RUN scripts/install-packages deb && make release-files RELEASE_DIR=/packages
FROM scratch AS release-files
COPY --from=packages /packages /

FROM debian:12-slim
# Argo CD's uid and home. ssh refuses to run as a user that /etc/passwd lacks.
RUN groupadd --gid 999 argocd \
    && useradd --system --uid 999 --gid 999 --create-home --home-dir /home/argocd argocd
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        tini git ca-certificates tzdata git-lfs openssh-client gpg connect-proxy libstdc++6 \
        libarchive13 libcurl4 libevent-core-2.1-7 libevent-extra-2.1-7 libevent-openssl-2.1-7 libgit2-1.5 \
        libhiredis0.14 libjansson4 libjq1 liblua5.1-0 libnghttp2-14 libpcre2-8-0 libprotobuf-c1 libssl3 libxxhash0 \
        libyaml-0-2 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && mkdir -p /app/config/ssh /app/config/tls /app/config/gpg/source
COPY --from=tools /tools/bin/helm /tools/bin/kustomize /usr/local/bin/
COPY --from=tools /tools/bin/cp /usr/bin/cp
COPY --from=tools /licenses /usr/local/share/doc/
COPY --from=build /image /
# Fails the build if a library is missing.
RUN flotilla version && argocd version && helm version && kustomize version && /bin/cp --version

ENV FLOTILLA_HEALTH_SCRIPTS=/usr/local/share/flotilla/health-scripts
USER 999
WORKDIR /home/argocd
# Argo CD's Pods give the program as their first argument.
ENTRYPOINT ["/usr/bin/tini", "--"]
CMD ["flotilla", "up"]
