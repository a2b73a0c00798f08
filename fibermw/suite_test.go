package fibermw_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cors"
	recovery "github.com/gofiber/fiber/v2/middleware/recover"

	"github.com/ratelimit/ratelimit/fibermw"
	"github.com/ratelimit/ratelimit/internal/adaptertest"
)

var configs = map[string]fiber.Config{
	"strict":                   {StrictRouting: true, CaseSensitive: true},
	"UnescapePath":             {UnescapePath: true},
	"DisableHeaderNormalizing": {DisableHeaderNormalizing: true},
}

func TestSuite(t *testing.T) {
	adaptertest.Run(t, adaptertest.Framework{Build: build, Options: slices.Collect(maps.Keys(configs)), Fasthttp: true})
}

func build(app adaptertest.App) adaptertest.Server {
	f := fiber.New(configs[app.Option])
	f.Use(recovery.New(), func(c *fiber.Ctx) error { c.Locals("user", c.Get("X-User")); return c.Next() })
	if app.CORS {
		f.Use(cors.New())
	}
	add(f, app.Use, app.Routes)
	add(f.Group(adaptertest.GroupPrefix), app.Group.Use, app.Group.Routes)
	f.All("/*", handle(adaptertest.Route{Handler: app.Fallback}))
	f.Handler() // It builds the routing tree.
	return f.Server()
}

func add(router fiber.Router, use []adaptertest.Middleware, routes []adaptertest.Route) {
	for _, m := range use {
		router.Use(limit(m))
	}
	for _, r := range routes {
		if chain := append(adaptertest.Each(r.Use, limit), handle(r)); r.Method == fiber.MethodGet {
			router.Get(r.ColonPath("*"), chain...) // and HEAD
		} else {
			router.Add(r.Method, r.ColonPath("*"), chain...)
		}
	}
}

func limit(m adaptertest.Middleware) fiber.Handler {
	if m.Refuse != nil {
		return fibermw.WithRefusal(handle(adaptertest.Route{Handler: m.Refuse}), m.Policy, m.Rules...)
	}
	return fibermw.Fiber(m.Policy, m.Rules...)
}

func handle(r adaptertest.Route) fiber.Handler {
	return func(c *fiber.Ctx) error {
		if failure := r.ServeFast(c.UserContext(), c.Context()); failure != 0 {
			return fiber.NewError(failure)
		}
		return nil
	}
}
