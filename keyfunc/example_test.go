package keyfunc_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfunc"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/policy"
)

// A key function of your own can normalise a value, so that spellings share a budget.
func ExampleText() {
	account := func(r keyfunc.Request) keyfunc.Key {
		return keyfunc.Text(strings.ToLower(r.Query("account")))
	}

	limiter := core.NewInMemory()
	defer limiter.Close()
	ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	handler := nethttp.Handler(ok, policy.New(limiter), policy.Limit("reset", core.PerHour(1)).By(account))

	for _, target := range []string{"/?account=u1", "/?account=U1", "/?account=u2"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("POST", target, nil))
		fmt.Println(target, w.Code)
	}
	// Output:
	// /?account=u1 200
	// /?account=U1 429
	// /?account=u2 200
}

// Each client has a budget of its own on each route.
func ExampleJoin() {
	perRoute := policy.Limit("route", core.PerHour(1)).By(keyfunc.Join(keyfunc.Route(), keyfunc.IP()))

	limiter := core.NewInMemory()
	defer limiter.Close()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /items/{id}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /orders/{id}", func(http.ResponseWriter, *http.Request) {})
	handler := nethttp.Handler(mux, policy.New(limiter), perRoute)

	for _, target := range []string{"/items/1", "/items/2", "/orders/1"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", target, nil))
		fmt.Println(target, w.Code)
	}
	// Output:
	// /items/1 200
	// /items/2 429
	// /orders/1 200
}
