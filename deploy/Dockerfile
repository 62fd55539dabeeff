# From the repository's root:
#   docker build -f deploy/Dockerfile --build-arg PLIMSOLL_COMMIT="$(git rev-parse --short=10 HEAD)" -t plimsoll .

FROM rust:1.96-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY backend backend
COPY docs docs
COPY frontend frontend
COPY shared shared
COPY style style
ARG PLIMSOLL_COMMIT
# The allocator works only with pages up to the size that it was built for, and some ARM kernels have 64 KiB.
ENV AARCH64_UNKNOWN_LINUX_GNU_JEMALLOC_SYS_WITH_LG_PAGE=16
RUN cargo build --release --locked --package plimsoll && mkdir /empty

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/plimsoll /usr/local/bin/plimsoll
# A new volume takes its owner from this directory. In a Nomad task, the history is in the allocation's directory instead.
COPY --from=build --chown=nonroot:nonroot /empty /var/lib/plimsoll
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/plimsoll
# This is not a loopback address, so Plimsoll starts only if PLIMSOLL_VIEWERS is set to token or anyone.
ENV PLIMSOLL_LISTEN=0.0.0.0:4680
EXPOSE 4680
ENTRYPOINT ["/usr/local/bin/plimsoll"]
