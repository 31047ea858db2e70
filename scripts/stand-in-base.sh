#!/usr/bin/env bash
# Makes a base image of the given name from this machine's Node and Debian packages, where none can be pulled.
set -euo pipefail

container=$(buildah from scratch)
root=$(buildah mount "$container")
node=$(readlink -f "$(command -v node)")
npm=$(dirname "$(readlink -f "$(command -v npm)")")/..

mkdir -p "$root"/{etc,root,tmp,usr/local/{bin,lib/node_modules}}
chmod 1777 "$root/tmp"
cp "$node" "$root/usr/local/bin"
cp -r "$npm" "$root/usr/local/lib/node_modules/npm"
ln -s ../lib/node_modules/npm/bin/npm-cli.js "$root/usr/local/bin/npm"

programs=(/bin/sh /usr/bin/env /bin/{chmod,ln,mkdir} /usr/bin/{du,touch})
cp --parents --dereference "${programs[@]}" /etc/ssl/certs/ca-certificates.crt "$root"
# Node's own libraries may lie beside it, and move with it.
ldd "$node" "${programs[@]}" | awk '$2 == "=>" { print $3 } $1 ~ /^\/.*ld-/ { print $1 }' | sort -u |
  while read -r library; do
    if [[ "$library" == /lib* || "$library" == /usr/lib* ]]; then
      cp --parents --dereference "$library" "$root"
    else
      cp --dereference "$library" "$root/usr/local/lib"
    fi
  done

buildah config --env PATH=/usr/local/bin:/usr/bin:/bin --env HOME=/root \
  --env NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
  --env npm_config_prefer_offline=true --env "npm_config_registry=$(npm config get registry)" "$container"
buildah commit --quiet --rm "$container" "$1"
