# An image that holds only /graceinit, for `COPY --from` and for init containers.
ARG GO_IMAGE=golang:1.26

FROM ${GO_IMAGE} AS build
ARG VERSION=""
WORKDIR /src
COPY . .
RUN scripts/build.sh /graceinit

FROM scratch
COPY --from=build /graceinit /graceinit
USER 65534:65534
ENTRYPOINT ["/graceinit"]
