# Three images, built from the repository's root. None has been built yet: see docs/how-to/install.md.
#
#   docker build -f docker/Dockerfile --target server      -t census-server .
#   docker build -f docker/Dockerfile --target server-cuda -t census-server-cuda .
#   docker build -f docker/Dockerfile --target client      -t census-client .

FROM debian:12-slim AS base
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*

FROM base AS setup
RUN apt-get update && apt-get install -y --no-install-recommends curl
ENV CENSUS_CACHE=/var/cache/census
WORKDIR /source
# Only what the environments come from, so that a change of code doesn't install them again.
COPY environment.yml environment-cuda.yml ./
COPY scripts/environment.sh scripts/setup scripts/

FROM setup AS source-cpu
RUN scripts/setup
COPY . .

FROM source-cpu AS build-client
RUN --mount=type=cache,target=/var/cache/census/ccache scripts/install --client /opt/census

FROM source-cpu AS build-server
RUN --mount=type=cache,target=/var/cache/census/ccache scripts/install --cpu /opt/census

FROM setup AS build-server-cuda
RUN CENSUS_PRESET=cuda scripts/setup
COPY . .
RUN --mount=type=cache,target=/var/cache/census/ccache scripts/install --cuda /opt/census

FROM base AS runtime
RUN groupadd --gid 10001 census && useradd --uid 10001 --gid 10001 --create-home census
LABEL org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/opt/census/bin:$PATH

FROM runtime AS server-runtime
RUN install -d -o 10001 -g 10001 -m 0700 /var/lib/census
ENV CENSUS_DATA=/var/lib/census CENSUS_LISTEN=0.0.0.0:7410 CENSUS_HTTP=0.0.0.0:7411
EXPOSE 7410 7411 7412 7413
USER 10001:10001
WORKDIR /var/lib/census
ENTRYPOINT ["censusd"]

FROM runtime AS client
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY --from=build-client /opt/census /opt/census
USER 10001:10001
WORKDIR /home/census
ENTRYPOINT ["census"]

FROM server-runtime AS server-cuda
COPY --from=build-server-cuda /opt/census /opt/census
# Some clusters mount the driver there, and don't tell the loader.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64

# The last stage is the default target.
FROM server-runtime AS server
COPY --from=build-server /opt/census /opt/census
