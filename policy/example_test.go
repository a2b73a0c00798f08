package policy_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfunc"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/policy"
)

// show prints the status of a request, and what its client has left.
func show(handler http.Handler, method, target string) {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	fmt.Printf("%s %s: %d, %s left\n", method, target, w.Code, w.Header().Get("X-RateLimit-Remaining"))
}

var hello = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })

// One middleware carries the whole policy. The refused login costs nothing under "api".
func Example() {
	limiter := core.NewInMemory()
	defer limiter.Close()
	handler := nethttp.Handler(hello, policy.New(limiter),
		policy.Limit("api", core.PerHour(100)),
		policy.Limit("login", core.PerHour(1)).Routes("POST /login"),
	)

	show(handler, "POST", "/login")
	show(handler, "POST", "/login")
	show(handler, "GET", "/items")
	// Output:
	// POST /login: 200, 0 left
	// POST /login: 429, 0 left
	// GET /items: 200, 98 left
}

func ExampleRule_Plans() {
	limiter := core.NewInMemory()
	defer limiter.Close()
	plans := map[string][]core.Limit{"u2": {core.PerHour(1000)}}
	rule := policy.Limit("api", core.PerHour(10)).
		By(keyfunc.Query("account")).
		Plans(func(r keyfunc.Request) []core.Limit { return plans[r.Query("account")] })
	handler := nethttp.Handler(hello, policy.New(limiter), rule)

	show(handler, "GET", "/?account=u1")
	show(handler, "GET", "/?account=u2")
	// Output:
	// GET /?account=u1: 200, 9 left
	// GET /?account=u2: 200, 999 left
}

// Each request reserves 100 tokens, and gets 70 back.
func ExampleVerdict_Settle() {
	limiter := core.NewInMemory()
	defer limiter.Close()
	complete := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := policy.From(r.Context()).Settle("tokens", 30); err != nil {
			log.Print(err)
		}
	})
	handler := nethttp.Handler(complete, policy.New(limiter), policy.Limit("tokens", core.PerHour(1000)).Cost(100))

	show(handler, "POST", "/complete")
	show(handler, "POST", "/complete")
	// Output:
	// POST /complete: 200, 900 left
	// POST /complete: 200, 870 left
}

func ExampleLoad() {
	limiter := core.NewInMemory()
	defer limiter.Close()
	p, err := policy.Load(limiter, "testdata/v1-header.yaml")
	if err != nil {
		log.Print(err)
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = p.Watch(ctx) }()
	handler := nethttp.Handler(hello, p)

	show(handler, "GET", "/")
	show(handler, "GET", "/")
	// Output:
	// GET /: 200, 0 left
	// GET /: 429, 0 left
}

func ExamplePolicy_Reset() {
	limiter := core.NewInMemory()
	defer limiter.Close()
	p := policy.New(limiter)
	handler := nethttp.Handler(hello, p, policy.Limit("api", core.PerHour(5)))

	show(handler, "GET", "/")
	if err := p.Reset(context.Background(), "api", policy.Client{Address: "192.0.2.1"}); err != nil {
		log.Print(err)
	}
	show(handler, "GET", "/")
	// Output:
	// GET /: 200, 4 left
	// GET /: 200, 4 left
}
