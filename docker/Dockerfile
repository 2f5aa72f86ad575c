# From the repository's root: docker build -f docker/Dockerfile -t syncpoint .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY runtime runtime
COPY adapters adapters
RUN python -m venv --without-pip /opt/syncpoint \
    && python -m pip --python /opt/syncpoint/bin/python install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/syncpoint /opt/syncpoint
RUN useradd --uid 10001 --no-create-home syncpoint \
    && install -d /project/maps \
    && install -d -o 10001 -m 700 /project/.syncpoint
ENV PATH=/opt/syncpoint/bin:$PATH
USER 10001
WORKDIR /project
EXPOSE 9464
HEALTHCHECK --interval=30s --timeout=5s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9464); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["syncpoint"]
CMD ["serve", "maps", "--http", "0.0.0.0:9464"]
