package nethttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/policy"
)

func ExampleHandler() {
	limiter := core.NewInMemory() // or core.New(rdb)
	defer limiter.Close()
	p := policy.New(limiter)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	handler := nethttp.Handler(mux, p, policy.Limit("api", core.PerMinute(2)))

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}
