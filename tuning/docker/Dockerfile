# From the repository's root: docker build -f tuning/docker/Dockerfile -t firn .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && tuning/debian/notices >target/third-party-notices

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 firn \
    && useradd --uid 10001 --gid firn --home-dir /var/lib/firn --shell /usr/sbin/nologin firn \
    && install -d -o firn -g firn -m 750 /var/lib/firn
COPY --from=build /source/target/release/firn /source/target/release/firn-loadgen /usr/local/bin/
COPY --from=build /source/target/third-party-notices /usr/share/doc/firn/
COPY LICENSE tuning/debian/copyright /usr/share/doc/firn/
COPY tuning/docker/firn.toml /etc/firn/firn.toml

ENV FIRN_CONFIG=/etc/firn/firn.toml
USER 10001:10001
WORKDIR /var/lib/firn
VOLUME /var/lib/firn
EXPOSE 9092 6650 8080
ENTRYPOINT ["firn"]
CMD ["serve"]
