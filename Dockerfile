# Muster alone, for use with your own Postgres and ClickHouse.
# Not run: this file has not been built with a Docker engine.
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=unknown
RUN CGO_ENABLED=0 make build VERSION="$VERSION" && mkdir /index

# The binary links to the C library's loader, so the static image will not do.
FROM gcr.io/distroless/base-debian12:nonroot
COPY --from=build /src/bin/muster /usr/local/bin/muster
COPY --from=build --chown=nonroot /index /var/lib/muster/index
ENV MUSTER_INDEX_DIR=/var/lib/muster/index
VOLUME /var/lib/muster/index
ENTRYPOINT ["muster"]
CMD ["run"]
