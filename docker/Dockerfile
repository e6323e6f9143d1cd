# Build from the top of the repository: docker build -f docker/Dockerfile -t menagerie .

# Any image of Debian 12 or later with Rust 1.95 or later, a C compiler and CA certificates.
ARG BUILDER_IMAGE=docker.io/library/rust:1.95-bookworm

# Built around an empty program, so that this stage stays cached until the manifest or the lock file changes.
FROM ${BUILDER_IMAGE} AS dependencies
WORKDIR /build
# Swagger UI would embed three more builds of itself, 2.3 MB, that /docs never loads.
ENV SWAGGER_UI_OVERWRITE_FOLDER=/build/emptied
RUN mkdir emptied && cd emptied && touch swagger-ui.js swagger-ui-es-bundle.js swagger-ui-es-bundle-core.js
COPY Cargo.toml Cargo.lock ./
# The manifest's [[tables]] name benchmarks and tests, which are not copied.
RUN sed -i '/^\[\[/,/^$/d' Cargo.toml \
    && mkdir src && echo 'fn main() {}' > src/main.rs \
    && cargo build --release --locked \
    && cargo clean --release --locked --package menagerie \
    && rm -r src

FROM dependencies AS builder
COPY examples/biopsy.json examples/breast-cancer.csv examples/
COPY migrations migrations
COPY src src
# The usual release build, but for how it is linked: it takes from glibc only what it uses, keeps one copy of
# identical functions, and packs its relocations.
RUN cargo rustc --release --locked --bin menagerie -- -C target-feature=+crt-static \
    -C link-arg=-B"$(rustc --print target-libdir)/../bin/gcc-ld" -C link-arg=-fuse-ld=lld \
    -C link-arg=-Wl,--icf=all,-z,pack-relative-relocs

# The whole of the final image. Both sources of names are built into glibc; any other would need a shared library.
RUN install -D --strip target/release/menagerie /image/usr/local/bin/menagerie \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && printf 'hosts: files dns\npasswd: files\n' > /image/etc/nsswitch.conf \
    && echo 'menagerie:x:65532:65532::/data:' > /image/etc/passwd \
    && install -d -m 700 -o 65532 -g 65532 /image/data /image/backups

FROM scratch
COPY --from=builder /image /
USER 65532:65532
# On this address every client needs a token. With no MENAGERIE_TOKEN, the first start prints one.
ENV MENAGERIE_LISTEN=0.0.0.0:8080
# Nothing is written outside /data, so the root can be read-only.
ENV MENAGERIE_DATA_DIR=/data TMPDIR=/data PATH=/usr/local/bin
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["/usr/local/bin/menagerie", "health"]
ENTRYPOINT ["/usr/local/bin/menagerie"]
CMD ["serve"]
