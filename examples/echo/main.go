// This program limits an Echo service: 100 requests a minute for each address, and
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

	"github.com/labstack/echo/v4"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/echomw"
	"github.com/ratelimit/ratelimit/keyfunc"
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

	e := echo.New()
	e.Use(echomw.Echo(p, api))
	e.GET("/", func(c echo.Context) error { return c.String(http.StatusOK, "hello\n") })
	e.GET("/search", handleSearch, echomw.Echo(p, search))
	log.Fatal(e.Start(*addr))
}

func handleSearch(c echo.Context) error {
	return c.String(http.StatusOK, fmt.Sprintf("%d left\n", policy.From(c.Request().Context()).Remaining))
}
