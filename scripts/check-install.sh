#!/usr/bin/env bash
# Installs the committed tree as a user would, from a git URL and from a module zip. Each time it builds a
# new module that must see a 429, and installs the command. Then it checks what each adapter links.
set -euo pipefail

module=github.com/ratelimit/ratelimit
root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

git init -q --bare "$work/repo.git"
git -C "$root" push -q "$work/repo.git" HEAD:refs/heads/main HEAD:refs/tags/v0.0.1
git -C "$work/repo.git" symbolic-ref HEAD refs/heads/main

versions=$work/proxy/$module/@v
mkdir -p "$versions"
git -C "$root" archive --format=zip --prefix="$module@v0.0.2/" -o "$versions/v0.0.2.zip" HEAD . ':!bench'
git -C "$root" show HEAD:go.mod >"$versions/v0.0.2.mod"
echo '{"Version":"v0.0.2"}' >"$versions/v0.0.2.info"
echo v0.0.2 >"$versions/list"

# The made-up versions go to a module cache of their own, filled from the usual one where possible.
proxies="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
export GOMODCACHE=$work/cache GONOSUMDB=$module GOBIN=$work/bin GOFLAGS=-trimpath

install_version() {
  local version=$1
  mkdir "$work/$version" && cd "$work/$version"
  cat >main.go <<GO
package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"$module/core"
	"$module/nethttp"
	"$module/policy"
)

func main() {
	p := policy.New(core.NewInMemory())
	server := httptest.NewServer(nethttp.Handler(http.NotFoundHandler(), p, policy.Limit("api", core.PerHour(1))))
	for range 2 {
		response, err := http.Get(server.URL)
		if err != nil {
			panic(err)
		}
		fmt.Print(response.StatusCode, " ")
	}
}
GO
  go mod init example.com/service 2>/dev/null
  go get "$module/nethttp@$version"
  local statuses
  statuses=$(go run .)
  [ "$statuses" = "404 429 " ] || { echo "$version answered $statuses" >&2; exit 1; }

  rm -f "$GOBIN/ratelimit"
  go install "$module/cmd/ratelimit@$version"
  "$GOBIN/ratelimit" check "$root/examples/saas/policy.yaml" >/dev/null
  echo "ok: $2"
}

(
  export GOPROXY=$proxies GONOPROXY=$module GIT_ALLOW_PROTOCOL=file
  export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/repo.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
  install_version v0.0.1 "installed from a git URL"
)
(
  export GOPROXY="file://$work/proxy,$proxies"
  install_version v0.0.2 "installed from a module zip"
)

unset GOMODCACHE
cd "$root"
optional='gin-gonic/gin|labstack/echo/v4|labstack/echo/v5|gofiber/fiber/v2|gofiber/fiber/v3|miniredis|prometheus'
for pair in nethttp= ginmw=gin-gonic/gin echomw=labstack/echo/v4 echomw/echov5=labstack/echo/v5 \
  fibermw=gofiber/fiber/v2 fibermw/fiberv3=gofiber/fiber/v3; do
  linked=$(go list -deps "./${pair%=*}" | { grep -oE "$optional" || true; } | sort -u)
  [ "$linked" = "${pair#*=}" ] || { echo "${pair%=*} links: $linked" >&2; exit 1; }
done
echo "ok: each adapter links only its own framework"
