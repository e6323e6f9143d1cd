# Build from the top of the repository: docker build -f docker/Dockerfile -t menagerie .

# Any Debian-based image with Rust 1.95 or later and a C compiler.
ARG BUILDER_IMAGE=docker.io/library/rust:1.95-bookworm

FROM ${BUILDER_IMAGE} AS builder
WORKDIR /build
COPY Cargo.toml Cargo.lock README.md ./
COPY benches benches
COPY examples examples
COPY migrations migrations
COPY src src
RUN cargo build --release --locked --bin menagerie

# The whole of the final image: the binary, the libraries that it links, and the folders that it owns.
RUN install -D --strip target/release/menagerie /image/usr/local/bin/menagerie \
    && ldd target/release/menagerie | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory=/image \
    && install -d -m 700 -o 65532 -g 65532 /image/data /image/backups

FROM scratch
COPY --from=builder /image /
USER 65532:65532
# On this address every client needs a token. With no MENAGERIE_TOKEN, the first start prints one.
ENV MENAGERIE_LISTEN=0.0.0.0:8080 MENAGERIE_DATA_DIR=/data PATH=/usr/local/bin
WORKDIR /data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/menagerie"]
CMD ["serve"]
