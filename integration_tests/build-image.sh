#!/usr/bin/env bash
# Builds the project's Dockerfile with podman and no image registry: this machine's own Rust, C compiler
# and busybox stand in for the base images. For Debian or Ubuntu, as root.
set -euo pipefail

tag=${1:?usage: build-image.sh TAG [destination-gcs|destination-gcs-iceberg|source-gcs]}
target=${2:-destination-gcs}
project=$(cd "$(dirname "$0")/.." && pwd)

"$project/integration_tests/apt-install.sh" podman buildah runc busybox-static ca-certificates gcc libc6-dev

# The image's build gets the host's build folder, and so finds nothing left to compile.
cargo_home=${CARGO_HOME:-$HOME/.cargo}
target_dir=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-$project/target}")
(cd "$project" && cargo build --locked --release --all-features --target-dir "$target_dir")

bases=$(mktemp -d)
trap 'rm -rf "$bases"' EXIT

# import_base NAME [OPTION...] makes an image of the folder $bases/NAME. Fixed times keep its layer the same each run.
import_base() {
  tar -C "$bases/$1" --sort=name --mtime=@0 -c . | podman import --quiet --change LABEL=project=gcs-connector "${@:2}" - "localhost/gcs-connector-$1" >/dev/null
}

install -D /bin/busybox "$bases/busybox/bin/busybox"
import_base busybox

# The Rust base is an empty shell. The tools are mounted into it read-only, which spares copying gigabytes.
install -d -m 1777 "$bases/rust/tmp"
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$bases/rust/$folder"; done
import_base rust --change ENV=PATH=/rust/bin:/usr/bin

podman --runtime runc build --pull=never --network=host --layers=false --force-rm \
  --ulimit "nofile=$(ulimit -Sn):$(ulimit -Hn)" \
  --volume /usr:/usr:ro --volume /etc/alternatives:/etc/alternatives:ro --volume /etc/ssl/certs:/etc/ssl/certs:ro \
  --volume "$(rustc --print sysroot):/rust:ro" \
  --volume "$cargo_home:$cargo_home" --build-arg "HOST_CARGO_HOME=$cargo_home" \
  --volume "$target_dir:$target_dir" --build-arg "HOST_TARGET_DIR=$target_dir" \
  --build-arg RUST_IMAGE=localhost/gcs-connector-rust --build-arg BUSYBOX_IMAGE=localhost/gcs-connector-busybox \
  --label project=gcs-connector --target "$target" --tag "$tag" "$project"

# Earlier builds of this tag.
podman image prune --force --filter label=project=gcs-connector >/dev/null
