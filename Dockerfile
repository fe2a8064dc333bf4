# The bases are arguments so that a mirror, or integration_tests/build-image.sh, can supply its own.
ARG RUST_IMAGE=rust:1.95-bookworm
# Any image with a statically linked /bin/busybox.
ARG BUSYBOX_IMAGE=busybox:1.37-musl

FROM ${BUSYBOX_IMAGE} AS busybox

# Lays out, in /image, all that a connector's image holds besides its program.
FROM ${RUST_IMAGE} AS toolchain
COPY --from=busybox /bin/busybox /image/bin/busybox
# Airbyte starts a connector from a script that needs sh, sleep and mv. The rest help to debug a pod.
RUN for tool in sh sleep mv cat df env ls mkfifo ps; do ln -s busybox "/image/bin/$tool"; done \
 && install -d -m 1777 /image/tmp \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && echo 'airbyte:x:1000:1000::/tmp:/bin/sh' > /image/etc/passwd \
 && echo 'airbyte:x:1000:' > /image/etc/group \
 && echo 'hosts: files dns' > /image/etc/nsswitch.conf
# A Rust program links to the same few C libraries as cargo does.
RUN ldd "$(rustc --print sysroot)/bin/cargo" \
  | grep -oE '/[^ ]*/(ld-linux[^ /]*|lib(c|m|gcc_s))\.so[^ ]*' \
  | xargs cp --dereference --parents --target-directory /image
COPY LICENSE /image/
# Only integration_tests/build-image.sh sets these, to reuse what the host has built.
ARG HOST_CARGO_HOME
ARG HOST_TARGET_DIR
ENV HOST_CARGO_HOME=$HOST_CARGO_HOME HOST_TARGET_DIR=$HOST_TARGET_DIR
WORKDIR /project
COPY . .

FROM scratch AS runtime
COPY --from=toolchain /image /
ENV PATH=/usr/local/bin:/bin
USER 1000:1000
WORKDIR /tmp

FROM toolchain AS build-destination
RUN --mount=type=cache,id=gcs-connector,target=/cache,sharing=locked .ci/compile-for-image destination-gcs

FROM toolchain AS build-source
RUN --mount=type=cache,id=gcs-connector,target=/cache,sharing=locked .ci/compile-for-image source-gcs --features source

FROM toolchain AS build-iceberg
RUN --mount=type=cache,id=gcs-connector,target=/cache,sharing=locked \
    .ci/compile-for-image destination-gcs-iceberg --features iceberg

FROM runtime AS destination-gcs-iceberg
COPY --from=build-iceberg /installed/destination-gcs-iceberg /usr/local/bin/
ENV AIRBYTE_ENTRYPOINT=/usr/local/bin/destination-gcs-iceberg
ENTRYPOINT ["/usr/local/bin/destination-gcs-iceberg"]

FROM runtime AS source-gcs
COPY --from=build-source /installed/source-gcs /usr/local/bin/
ENV AIRBYTE_ENTRYPOINT=/usr/local/bin/source-gcs
ENTRYPOINT ["/usr/local/bin/source-gcs"]

# The last stage is the default target.
FROM runtime AS destination-gcs
COPY --from=build-destination /installed/destination-gcs /usr/local/bin/
ENV AIRBYTE_ENTRYPOINT=/usr/local/bin/destination-gcs
ENTRYPOINT ["/usr/local/bin/destination-gcs"]
