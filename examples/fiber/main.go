// This program limits a Fiber service: 100 requests a minute for each address, and
// among them 5 searches a second for each API key.
//
// Every copy that uses the same Redis shares the limits. While that is
// unreachable, each enforces them alone.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/gofiber/fiber/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/fibermw"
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

	app := fiber.New()
	app.Use(fibermw.Fiber(p, api))
	app.Get("/", func(c *fiber.Ctx) error { return c.SendString("hello\n") })
	app.Get("/search", fibermw.Fiber(p, search), handleSearch)
	log.Fatal(app.Listen(*addr))
}

func handleSearch(c *fiber.Ctx) error {
	return c.SendString(fmt.Sprintf("%d left\n", policy.From(c.UserContext()).Remaining))
}
