# docker buildx build --platform linux/amd64,linux/arm64 --tag upsight .
#
# Published ports need keys and a password. With V='-v upsight:/var/lib/upsight -v kernels:/var/cache/upsight':
#
#     docker run --rm $V upsight keys add door --address tcp://192.168.1.10:5551
#     docker run --rm $V --entrypoint sh upsight -c 'umask 077; openssl rand -hex 16 > password'
#     docker run -d --name upsight $V -p 127.0.0.1:5550:5550 -p 5551:5551 upsight \
#         run site.toml --listen 'tcp://*:5551' --http '*:5550' --password-file password
#     for file in door.key password; do docker cp upsight:/var/lib/upsight/$file .; done
#
# For a USB camera, add: --device /dev/video0 --group-add video

FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
# Wheels only: every dependency has one for both platforms, and the image has no compiler.
RUN python -m venv /opt/upsight && /opt/upsight/bin/pip install --no-cache-dir --only-binary :all: .

FROM python:3.12-slim AS base
COPY --from=build /opt/upsight /opt/upsight
RUN useradd --uid 10001 --user-group --home-dir /var/lib/upsight upsight \
    && install --directory --mode 700 --owner upsight --group upsight /var/lib/upsight /var/cache/upsight
ENV PATH=/opt/upsight/bin:$PATH NUMBA_CACHE_DIR=/var/cache/upsight PYTHONUNBUFFERED=1
WORKDIR /var/lib/upsight

# For docker-compose.yml: `tc`, and folders that hand their owner on to the volumes mounted there.
FROM base AS simulation
RUN apt-get update && apt-get install --yes --no-install-recommends iproute2 && rm -r /var/lib/apt/lists/* \
    && for service in sink right left noisy subscriber; do \
        install --directory --mode 700 --owner upsight --group upsight /run/keys/$service; \
    done
WORKDIR /
USER 10001

FROM base
# Mount a site's file over this one. Left empty, it makes a sink with no cameras of its own.
RUN install --mode 644 /dev/null site.toml
USER 10001
EXPOSE 5550 5551 5552
ENTRYPOINT ["upsight"]
CMD ["run", "site.toml"]
