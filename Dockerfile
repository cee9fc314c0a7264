FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/packllama /packllama

# Node, uv, Python and git are here for the MCP servers.
FROM node:22-bookworm-slim
# Debian keeps only the latest version of each package, so a pinned one would soon be gone.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git python3 tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /data/home packllama \
    && install -d -o packllama -g packllama -m 700 /data /data/home
COPY --from=ghcr.io/astral-sh/uv:0.9 /uv /uvx /usr/local/bin/
COPY --from=build /packllama /usr/local/bin/

# The configuration, if there is one, is /etc/packllama/config.toml.
ENV STATE_DIRECTORY=/data HOME=/data/home XDG_CONFIG_HOME=/etc PACKLLAMA_LISTEN=127.0.0.1:9477
USER 10001
WORKDIR /data/home
VOLUME /data
HEALTHCHECK --start-period=10m CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:9477/healthz"]
# tini clears away the processes that MCP servers leave.
ENTRYPOINT ["tini", "--", "packllama"]
CMD ["run"]
