FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path pipeline --root /built

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 10001 rrsi \
    && install --directory --owner rrsi /data /config
COPY --from=build /built/bin/rrsi /usr/local/bin/
USER 10001
# This address needs tokens: set RRSI_TOKENS__AGENT and RRSI_TOKENS__READER.
ENV RRSI_DATA=/data/rrsi RRSI_CONFIG=/config RRSI_LISTEN=0.0.0.0:8790 RRSI_LOG_FORMAT=json XDG_CACHE_HOME=/data/cache
VOLUME /data
EXPOSE 8790
ENTRYPOINT ["rrsi"]
CMD ["serve"]
