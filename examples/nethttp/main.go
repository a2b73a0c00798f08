// This program limits a net/http service: 100 requests a minute for each address, and
// among them 5 searches a second for each API key.
//
// Every copy that uses the same Redis shares the limits. While that is
// unreachable, each enforces them alone.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfunc"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/policy"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "the address to serve on")
	redisAddr := flag.String("redis", "127.0.0.1:6379", "the address of Redis")
	flag.Parse()

	limiter := core.New(redis.NewClient(&redis.Options{Addr: *redisAddr}))
	p := policy.New(limiter)
	api := policy.Limit("api", core.PerMinute(100))
	search := policy.Limit("search", core.PerSecond(5)).By(keyfunc.APIKey("X-API-Key"))

	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	mux.Handle("GET /search", nethttp.Handler(http.HandlerFunc(handleSearch), p, search))
	log.Printf("serving on http://%s", *addr)
	log.Fatal(http.ListenAndServe(*addr, nethttp.Handler(mux, p, api)))
}

func handleSearch(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%d left\n", policy.From(r.Context()).Remaining)
}
