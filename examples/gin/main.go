// This program limits a Gin service: 100 requests a minute for each address, and
// among them 5 searches a second for each API key.
//
// Every copy that uses the same Redis shares the limits. While that is
// unreachable, each enforces them alone.
package main

import (
	"flag"
	"log"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/ginmw"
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

	router := gin.Default()
	router.Use(ginmw.Gin(p, api))
	router.GET("/", func(c *gin.Context) { c.String(http.StatusOK, "hello\n") })
	router.GET("/search", ginmw.Gin(p, search), handleSearch)
	log.Fatal(router.Run(*addr))
}

func handleSearch(c *gin.Context) {
	c.String(http.StatusOK, "%d left\n", policy.From(c.Request.Context()).Remaining)
}
