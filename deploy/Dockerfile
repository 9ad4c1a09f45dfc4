# Build from the project's root: docker build -f deploy/Dockerfile -t labwatt:0.1.0 .
FROM python:3.11-slim-bookworm AS build
# "[tracing,vision-training]" lets the image train detectors too.
ARG EXTRAS="[tracing]"
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY services services
COPY clients/python clients/python
COPY loadtest loadtest
RUN python -m venv /opt/labwatt \
    && /opt/labwatt/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS}"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/labwatt /opt/labwatt
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home labwatt \
    && install -d -o labwatt -g labwatt /data /audit /queue
# The root file system may be read-only, so caches go to /tmp.
ENV PATH=/opt/labwatt/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
ENTRYPOINT ["labwatt"]
CMD ["--help"]
