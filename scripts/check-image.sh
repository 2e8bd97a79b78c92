#!/usr/bin/env bash
# Builds the image and checks that it serves, with no Docker engine and no image registry.
# Needs root, buildah, debootstrap and micromamba. IMAGE_CACHE_DIR keeps the base image between runs.
set -euo pipefail
cd "$(dirname "$0")/.."
cache=$(realpath -m "${IMAGE_CACHE_DIR:-.cache/image}")
ca_bundle=${NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt}
base=localhost/synedrix-base
image=localhost/synedrix-agent-runtime

b() { buildah --root "$cache/store" --runroot "$cache/run" --storage-driver vfs "$@"; }
fail() { echo "FAILED: $*" >&2; exit 1; }

# Stands in for node:24-bookworm-slim.
make_base() {
  if [[ ! -x $cache/rootfs/bin/sh || -d $cache/rootfs/debootstrap ]]; then
    debootstrap --variant=minbase bookworm "$cache/rootfs"
  fi
  [[ -x $cache/node24/bin/node ]] || micromamba create -y -q -p "$cache/node24" -c conda-forge nodejs=24
  local container
  container=$(b from scratch)
  b add -q "$container" "$cache/rootfs" /
  # A conda environment works only at the path where it was made.
  b add -q "$container" "$cache/node24" "$cache/node24"
  b config --env "PATH=$cache/node24/bin:/usr/sbin:/usr/bin:/sbin:/bin" "$container"
  b run --isolation chroot "$container" -- useradd -m -u 1000 node
  b commit -q --rm "$container" "$base"
}

# Reads an expression over the image's configuration as one word a line.
configured() {
  b inspect --type image "$image" |
    node -p "const config = JSON.parse(fs.readFileSync(0)).Docker.config; ($1).join('\n')"
}

# Starts the service with only the given variables. It must stop, and name what is missing.
expect_refusal() {
  local wanted=$1 output status=0
  shift
  output=$(b run --isolation chroot "$container" -- env "$@" timeout 120 "${serve[@]}" 2>&1) || status=$?
  ((status != 0 && status != 124)) || fail "it did not stop without $wanted: $output"
  [[ $output == *"$wanted"* && $output != *"    at "* ]] || fail "no plain message names $wanted: $output"
  echo "ok: stops without $wanted"
}

# Runs in the container.
check_serving() {
  get() {
    node -e 'const [path, key] = process.argv.slice(1);
      const headers = key ? { authorization: `Bearer ${key}` } : {};
      fetch(`http://127.0.0.1:${process.env.PORT}${path}`, { headers })
        .then((reply) => console.log(reply.status), () => console.log("down"))' "$@"
  }
  [[ $(id -u) != 0 && ! -w dist ]] || fail "it runs as root, or can write to its own code"
  [[ ! -e node_modules/typescript && ! -e node_modules/vitest ]] || fail "it holds development packages"
  "${health[@]}" && fail "the health check passes with no service"
  "${serve[@]}" &
  service=$!
  trap 'kill "$service" 2>/dev/null' EXIT
  until [[ $(get /readyz) == 200 ]]; do
    kill -0 "$service" && ((SECONDS < 180)) || fail "/readyz never answered 200"
    sleep 1
  done
  "${health[@]}" || fail "the health check fails while the service is ready"
  [[ $(get /v1/agents) == 401 ]] || fail "/v1/agents needs no key"
  [[ $(get /v1/agents "$secret") == 200 ]] || fail "/v1/agents refuses the key"
  for path in /console/ /openapi.yaml; do
    [[ $(get "$path" "$secret") == 200 ]] || fail "$path is not served"
  done
  kill "$service"
  wait "$service" || fail "SIGTERM did not end it cleanly"
  trap - EXIT
  echo "ok: serves as user $(id -u) on Node $(node -v), passes its health check and stops on SIGTERM"
}

mkdir -p "$cache"
b inspect --type image "$base" >/dev/null 2>&1 || make_base
b bud --isolation chroot --pull-never --format docker --build-arg "BASE=$base" \
  --build-arg NODE_EXTRA_CA_CERTS=/ca.crt -v "$ca_bundle:/ca.crt:ro" -t "$image" .
container=$(b from --pull-never "$image")
trap 'b rm "$container" >/dev/null; b rmi "$image" >/dev/null' EXIT

mapfile -t serve < <(configured '[...config.Entrypoint, ...config.Cmd]')
mapfile -t health < <(configured 'config.Healthcheck.Test.slice(1)')
secret=$(node -p 'crypto.randomUUID()')
keys="[{\"name\":\"check\",\"secret\":\"$secret\",\"roles\":[\"invoker\",\"auditor\"]}]"
# The container shares the host's network, so it serves on a free loopback port.
port=$(node -e 'const server = net.createServer().listen(0, "127.0.0.1", () => {
  console.log(String(server.address().port)); server.close(); })')

expect_refusal API_KEYS "PORT=$port" DATA_DIR=/data
expect_refusal DATABASE_URL "PORT=$port" HOST=127.0.0.1 "API_KEYS=$keys"
b run --isolation chroot "$container" -- env "PORT=$port" HOST=127.0.0.1 DATA_DIR=/data "API_KEYS=$keys" \
  bash -c "$(declare -p serve health secret; declare -f fail check_serving); check_serving"
