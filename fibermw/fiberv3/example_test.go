package fiberv3_test

import (
	"fmt"
	"net/http/httptest"

	"github.com/gofiber/fiber/v3"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/fibermw/fiberv3"
	"github.com/ratelimit/ratelimit/policy"
)

func ExampleFiber() {
	limiter := core.NewInMemory() // or core.New(rdb)
	defer limiter.Close()
	p := policy.New(limiter)

	app := fiber.New()
	app.Use(fiberv3.Fiber(p, policy.Limit("api", core.PerMinute(2))))
	app.Get("/", func(c fiber.Ctx) error { return c.SendString("hello") })

	for range 3 {
		response, err := app.Test(httptest.NewRequest("GET", "/", nil), fiber.TestConfig{})
		if err != nil {
			panic(err)
		}
		response.Body.Close()
		fmt.Println(response.StatusCode, response.Header.Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}
