FROM python:3.14-slim
# gcc is for Triton, which builds the GPU kernels. KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev wget && rm -rf /var/lib/apt/lists/*
COPY constraints.txt pyproject.toml README.md /src/
COPY actune /src/actune
COPY search_spaces /src/search_spaces
COPY workers /src/workers
COPY service /src/service
RUN pip install --no-cache-dir -c /src/constraints.txt /src && rm -r /src \
    && useradd --create-home --uid 10001 actune \
    && install -d -o actune -g actune -m 700 /state /secrets /storage /data
USER actune
WORKDIR /state
ENV ACTUNE_HOME=/state ACTUNE_DATA_DIR=/data
CMD ["actune", "serve", "--host", "0.0.0.0", "--no-link"]
