#!/usr/bin/env bash
# Runs the tests once each on Redis 6.2, 7 and 8 and on Valkey 9.
#
# Usage: scripts/test-servers.sh [packages]    (default ./...)
#
# Redis 7 is the redis-server on PATH. micromamba installs the others from
# conda-forge on first use, into $RATELIMIT_SERVERS or the user's cache.
set -uo pipefail

servers=${RATELIMIT_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/ratelimit/servers}
[[ $servers == /* ]] || servers=$PWD/$servers
cd "$(dirname "$0")/.." || exit

(($# > 0)) || set -- ./...
packages=("$@")
summary=()
status=0

# test_on_path VERSION refuses any other version, so that the summary is true.
test_on_path() {
	local version
	version=$(redis-server --version) || return
	echo "$version"
	if [[ $version != *" v=$1."* ]]; then
		echo "$(command -v redis-server) is not version $1" >&2
		return 1
	fi
	go test -count=1 "${packages[@]}"
}

# test_on_conda DIRECTORY PACKAGE VERSION
test_on_conda() {
	local prefix=$servers/$1
	if [[ ! -x $prefix/bin/redis-server ]]; then
		micromamba create -y -p "$prefix" -c conda-forge "$2=$3" || return
	fi
	PATH=$prefix/bin:$PATH test_on_path "$3"
}

# record NAME COMMAND...
record() {
	printf '\n== %s\n' "$1"
	if "${@:2}"; then
		summary+=("ok    $1")
	else
		summary+=("FAIL  $1")
		status=1
	fi
}

record "Redis 6.2" test_on_conda r6 redis-server 6.2
record "Redis 7" test_on_path 7
record "Redis 8" test_on_conda r8 redis-server 8
record "Valkey 9" test_on_conda v9 valkey-server 9

printf '\n== Summary\n'
printf '%s\n' "${summary[@]}"
exit "$status"
