FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY internal/operator/go.mod internal/operator/go.sum internal/operator/
RUN go mod download && go -C internal/operator mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN for module in . internal/operator; do \
      CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go -C $module build -trimpath -o /out/ \
        -ldflags "-s -w -X github.com/varroa-fleet/recorder/internal/version.stamped=$VERSION" ./cmd/... || exit; \
    done

FROM scratch
# For an OIDC issuer or an S3 endpoint with a public certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 7400 7401 7402 7402/udp 7403
ENTRYPOINT ["/usr/local/bin/varroad"]
