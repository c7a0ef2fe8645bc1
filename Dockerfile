FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN tools/install-packages.sh build && make package

FROM debian:12-slim
COPY --from=build /src/build/tailrace_*.deb /tmp/
# Kubernetes can tell that the user is not root only by a number.
RUN useradd --uid 7420 --user-group --no-create-home --home-dir /var/lib/tailrace tailrace \
    && apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/tailrace_*.deb \
    && rm -rf /tmp/tailrace_*.deb /var/lib/apt/lists/*
USER 7420:7420
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/tailrace
EXPOSE 7420
ENTRYPOINT ["tailrace"]
CMD ["serve", "--listen", ":7420"]
