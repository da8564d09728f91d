# The CPU server, set up by the same scripts as a checkout. This image has not been built or run.
#
#   docker build -f docker/Dockerfile -t census .
#   docker run -p 127.0.0.1:7410:7410 -p 127.0.0.1:7411:7411 -v census:/home/census/data census
#
# As it stands the server has no TLS or tokens, so publish its ports on loopback only. For more, see
# docs/operations.md.
FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* && useradd --create-home census
USER census
WORKDIR /home/census
COPY --chown=census . source
RUN source/scripts/census --version && mkdir data
EXPOSE 7410 7411
ENTRYPOINT ["source/scripts/census"]
CMD ["serve", "--listen", "0.0.0.0:7410", "--http", "0.0.0.0:7411", "--data", "data", "--insecure"]
