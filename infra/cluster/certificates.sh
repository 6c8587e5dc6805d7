#!/bin/sh
# Make the certificates of a Dask cluster with mutual TLS: an authority, and a key for the scheduler, the workers and
# the client. They last for two years. The authority's own key is deleted, so nobody can add a certificate later.
# Usage: certificates.sh FOLDER
set -eu
folder=${1:?Name a new folder, as in: certificates.sh tls}
if [ -e "$folder/ca.pem" ]; then
    echo "$folder has certificates already. Name a new folder, or remove that one first." >&2
    exit 2
fi
umask 077
mkdir -p "$folder"
cd "$folder"

certify() {
    name=$1
    shift
    openssl req -x509 -days 730 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -subj "/CN=freshbench $name" -keyout "$name.key" -out "$name.pem" "$@"
}

certify ca -addext keyUsage=critical,keyCertSign
for role in scheduler worker client; do
    certify "$role" -CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:FALSE
done
rm ca.key
