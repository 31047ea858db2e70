# Build it with: npm run image -- REPOSITORY --push
# Not Node 24.17 or 24.18, which are reported to refuse IPv6 addresses in certificates.
ARG BASE=node:24.16.0-bookworm-slim@sha256:2c87ef9bd3c6a3bd4b472b4bec2ce9d16354b0c574f736c476489d09f560a203

FROM ${BASE} AS build
WORKDIR /build
COPY package.json package-lock.json tsconfig.json ./
# Only the load-test harness uses the optional dependencies.
RUN npm ci --omit=optional --ignore-scripts --no-audit --no-fund
COPY src src
# `npm run typecheck` checks the types; this only emits.
RUN node_modules/.bin/tsc --noCheck --incremental false --tsBuildInfoFile null
RUN npm prune --omit=dev --omit=optional --ignore-scripts --no-audit --no-fund
# COPY keeps the mode of a checkout that only its owner may read.
RUN chmod a+r package.json
RUN chmod +x dist/src/cli/main.js && mkdir bin && ln -s ../dist/src/cli/main.js bin/evenkeel

FROM ${BASE}
WORKDIR /opt/evenkeel
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/package.json ./
COPY --from=build /build/dist dist
COPY --from=build /build/bin bin
ENV NODE_ENV=production PATH=/opt/evenkeel/bin:$PATH
# A number, so that the kubelet can tell that it is not root.
USER 1000:1000
EXPOSE 8443 9090
ENTRYPOINT ["evenkeel"]
CMD ["--help"]
