# Build from the repository's root: docker build -f deploy/Dockerfile -t streamgrade .
FROM python:3.11.13-slim-bookworm AS build
WORKDIR /source
COPY README.md constraints.txt pyproject.toml ./
COPY schemas schemas
COPY streamgrade streamgrade
RUN python -m venv /opt/streamgrade
RUN /opt/streamgrade/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11.13-slim-bookworm
RUN useradd --uid 10001 --create-home --home-dir /data streamgrade
COPY --from=build /opt/streamgrade /opt/streamgrade
COPY deploy/local/notifications /opt/streamgrade/bin/notifications
COPY consumers /etc/streamgrade/consumers
ENV PATH=/opt/streamgrade/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
# The default store is in the working folder, so no command needs --store.
WORKDIR /data
VOLUME /data
EXPOSE 9787 9788
CMD ["streamgrade", "--help"]
