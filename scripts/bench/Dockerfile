# The image for scripts/bench-kubernetes.sh. Build it from the top of the tree.
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=busybox

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
RUN scripts/build.sh /out/graceinit && CGO_ENABLED=0 go build -o /out/ ./scripts/bench ./examples/server

FROM ${BASE_IMAGE}
COPY --from=build /out/ /src/examples/server/start.sh /bin/
USER 10001:10001
