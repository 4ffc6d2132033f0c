# docker build -t tiderank .                   the CPU image
# docker build -t tiderank --target gpu .      run it with --gpus all
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS base
# redis-tools holds the server's program; the redis-server package adds only a link and a service.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-tools \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /usr/bin/redis-check-rdb /usr/local/bin/redis-server \
    && useradd --uid 10001 --create-home tiderank \
    && install --directory --owner tiderank --mode 700 /data \
    && python3 -m venv /opt/tiderank
ENV PATH=/opt/tiderank/bin:$PATH \
    NUMBA_CACHE_DIR=/data/compiled \
    PIP_NO_CACHE_DIR=1 \
    TIDERANK_API_KEY_FILE=/data/api-key \
    TIDERANK_DATA_DIR=/data \
    TIDERANK_HOST=0.0.0.0
COPY requirements.lock /tmp/
VOLUME /data
EXPOSE 50051 8080
# The port opens only once the server is ready, and this works with TLS too.
HEALTHCHECK --start-period=60s CMD ["python", "-c", \
    "import os, socket; socket.create_connection(('127.0.0.1', os.getenv('TIDERANK_HTTP_PORT', 8080)))"]
ENTRYPOINT ["tiderank"]
CMD ["serve"]

FROM base AS gpu
# Triton builds a small launcher for each kernel when it first runs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
# faiss-gpu is only made for x86-64. On ARM, the trainer alone uses the card.
RUN --mount=target=/source,rw \
    pip install --constraint /tmp/requirements.lock "/source[s3]" \
    && if [ "$(uname -m)" = x86_64 ]; then \
        pip uninstall --yes faiss-cpu \
        && pip install "faiss-gpu==$(sed -n 's/^faiss-cpu==//p' /tmp/requirements.lock)"; \
    fi
USER 10001

FROM base AS cpu
# The default Linux wheel of torch brings several GB of CUDA libraries as dependencies. Name a
# source of its CPU build here to leave them out.
ARG PIP_EXTRA_INDEX_URL
RUN --mount=target=/source,rw pip install --constraint /tmp/requirements.lock "/source[s3]"
USER 10001
