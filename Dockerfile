FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags="-s -w -X main.version=$VERSION" -o /out/bin/bridge ./cmd/bridge \
 && mkdir -p /out/home/bridge-data /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/bridge /usr/local/bin/bridge
COPY --from=build --chown=65532:65532 /out/home /bridge
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
# Mount the config at /bridge/bridge.yaml. Its default data_dir is then the volume.
WORKDIR /bridge
VOLUME /bridge/bridge-data
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/bridge"]
CMD ["serve"]
