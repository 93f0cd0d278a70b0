# A simulated camera network: three H.264 nodes on thin links, a sink and a subscriber.
#
#     docker compose up
#     RIGHT_RATE=200kbit RIGHT_DELAY=75ms RIGHT_LOSS=2% docker compose up
#
# RIGHT, LEFT and NOISY each take _RATE, _DELAY and _LOSS. Delay and loss need the host's sch_netem, and are untested.
# The console is at http://127.0.0.1:5550. Its password: docker compose exec sink cat /run/keys/sink/password

x-service: &service
  build: { context: ., target: simulation }
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-daemon: &daemon
  <<: *service
  restart: unless-stopped
  depends_on:
    keys: { condition: service_completed_successfully }

x-node: &node
  <<: *daemon
  # Root only until shape.sh has set up the link.
  user: root
  cap_add: [NET_ADMIN, SETGID, SETUID]
  entrypoint: [sh, /run/simulation/shape.sh]

x-scripts: &scripts ./deploy/simulation:/run/simulation:ro

# The first start of the sink compiles its kernels.
x-health: &health { interval: 20s, timeout: 15s, start_period: 3m }

services:
  keys:
    <<: *service
    command: [sh, /run/simulation/make-keys.sh]
    volumes:
      - *scripts
      - sink-keys:/run/keys/sink
      - right-key:/run/keys/right
      - left-key:/run/keys/left
      - noisy-key:/run/keys/noisy
      - subscriber-key:/run/keys/subscriber

  sink:
    <<: *daemon
    command: [upsight, sink, /run/simulation/sink.toml]
    ports: ["127.0.0.1:5550:5550"]
    volumes: [*scripts, "sink-keys:/run/keys/sink:ro", "kernels:/var/cache/upsight"]
    healthcheck:
      <<: *health
      test: [CMD, upsight, doctor, --key, /run/keys/sink/health.key]

  right:
    <<: *node
    command: [upsight, node, --key, /run/keys/right/right.key, --source, "simulated:right", --view, high]
    environment: { RATE: "${RIGHT_RATE:-1mbit}", DELAY: "${RIGHT_DELAY:-2ms}", LOSS: "${RIGHT_LOSS:-0%}" }
    volumes: [*scripts, "right-key:/run/keys/right:ro"]
    healthcheck:
      <<: *health
      test: [CMD, sh, /run/simulation/unprivileged.sh, upsight, doctor, --key, /run/keys/right/right.key]

  left:
    <<: *node
    command: [upsight, node, --key, /run/keys/left/left.key, --source, "simulated:left", --blur, "1.0"]
    # Its disparity, which travels without loss, takes 3.7 Mbit/s.
    environment: { RATE: "${LEFT_RATE:-6mbit}", DELAY: "${LEFT_DELAY:-10ms}", LOSS: "${LEFT_LOSS:-0.1%}" }
    volumes: [*scripts, "left-key:/run/keys/left:ro"]
    healthcheck:
      <<: *health
      test: [CMD, sh, /run/simulation/unprivileged.sh, upsight, doctor, --key, /run/keys/left/left.key]

  noisy:
    <<: *node
    command: [upsight, node, --key, /run/keys/noisy/noisy.key, --source, "simulated:noisy", --blur, "1.6"]
    environment: { RATE: "${NOISY_RATE:-1mbit}", DELAY: "${NOISY_DELAY:-20ms}", LOSS: "${NOISY_LOSS:-1%}" }
    volumes: [*scripts, "noisy-key:/run/keys/noisy:ro"]
    healthcheck:
      <<: *health
      test: [CMD, sh, /run/simulation/unprivileged.sh, upsight, doctor, --key, /run/keys/noisy/noisy.key]

  subscriber:
    <<: *daemon
    command: [upsight, watch, --key, /run/keys/subscriber/subscriber.key]
    volumes: ["subscriber-key:/run/keys/subscriber:ro"]
    healthcheck:
      <<: *health
      test: [CMD, upsight, watch, left, noisy, --once, --key, /run/keys/subscriber/subscriber.key]

volumes:
  kernels:
  sink-keys:
  right-key:
  left-key:
  noisy-key:
  subscriber-key:
