package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"text/tabwriter"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfunc"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/policy"
)

var routes = []struct {
	path  string
	limit core.Limit
}{
	{"/", core.PerMinute(10)},
	{"/sliding-window", core.SlidingWindow(5, 10*time.Second)},
	{"/sliding-log", core.SlidingLog(5, 10*time.Second)},
	{"/fixed-window", core.FixedWindow(5, 10*time.Second)},
	{"/token-bucket", core.TokenBucket(1, 2*time.Second, 5)},
	{"/leaky-bucket", core.LeakyBucket(1, time.Second, 5)},
	{"/gcra", core.GCRA(1, 2*time.Second, 4)},
}

func newHandler(p *policy.Policy) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		pattern := route.path
		if pattern == "/" {
			pattern = "/{$}" // A browser's request for an icon is not for this route.
		}
		mux.Handle(pattern, nethttp.Handler(hello, p, policy.Limit(route.path, route.limit)))
	}
	return mux
}

var hello = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	v := policy.From(r.Context())
	fmt.Fprintf(w, "Allowed: %d of %d left", v.Remaining, v.Limit)
	if v.Delay > 0 {
		fmt.Fprintf(w, ", after %v in the queue", v.Delay.Round(time.Millisecond))
	}
	fmt.Fprintln(w, ".")
})

// printBurst spends a budget that is this run's alone, so that it leaves the
// reader's whole, and looks the same on a Redis that has seen the demo before.
func printBurst(out io.Writer, p *policy.Policy) {
	const requests = 12
	client, limit := keyfunc.Text(rand.Text()), routes[0].limit
	handler := nethttp.Handler(hello, p, policy.Limit("burst", limit).By(func(keyfunc.Request) keyfunc.Key { return client }))

	fmt.Fprintf(out, "A burst of %d requests, under a limit of %v:\n\n", requests, limit)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  Status\tX-RateLimit-Limit\tX-RateLimit-Remaining\tX-RateLimit-Reset\tRetry-After")
	var w *httptest.ResponseRecorder
	for range requests {
		w = httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		h := w.Header()
		fmt.Fprintf(table, "  %d\t%s\t%s\t%s\t%s\n", w.Code,
			h.Get("X-RateLimit-Limit"), h.Get("X-RateLimit-Remaining"), h.Get("X-RateLimit-Reset"), h.Get("Retry-After"))
	}
	_ = table.Flush()
	fmt.Fprintf(out, "\n  %s\n", w.Body)
}

func printRoutes(out io.Writer, base string) {
	fmt.Fprint(out, "Your own budgets are untouched. Try these with curl -i:\n\n")
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, route := range routes {
		fmt.Fprintf(table, "  %s%s\t%v\n", base, route.path, route.limit)
	}
	_ = table.Flush()
	fmt.Fprintf(out, "\nServing on %s until Ctrl-C.\n", base)
}
