# Build in the repository's top folder: docker build -f deploy/Dockerfile -t botweir .
FROM python:3.13-slim

# A mirror for pip, if you need one: --build-arg PIP_INDEX_URL=...
ARG PIP_INDEX_URL
COPY . /src
RUN pip install --no-cache-dir "/src[redis]" \
    && useradd --uid 1000 --user-group --home-dir /data botweir \
    && install -d -o botweir -g botweir /data /data/botweir-data

# Days and months begin at midnight in this zone.
ENV TZ=Asia/Shanghai
USER 1000:1000
# botweir.yaml and botweir-data are here, so commands such as `botweir status` need no flags.
WORKDIR /data
VOLUME /data
EXPOSE 8720
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8720); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["botweir", "serve", "--host", "0.0.0.0", "--port", "8720"]
