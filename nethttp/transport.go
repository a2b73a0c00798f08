package nethttp

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/ratelimit/ratelimit/core"
)

// Transport returns a RoundTripper that waits for its turn under the limits before
// each request, so that every instance with the same key shares one quota. A nil
// next means [http.DefaultTransport]. It panics if the limits are wrong.
//
// It waits as [core.Limiter.Wait] does, within the request's context, and returns
// that method's errors.
func Transport(next http.RoundTripper, l *core.Limiter, key string, limits ...core.Limit) http.RoundTripper {
	if err := core.Validate(limits...); err != nil {
		panic(fmt.Errorf("nethttp.Transport: %w", err))
	}
	if l == nil {
		panic("ratelimit: nethttp.Transport: the limiter is nil")
	}
	if next == nil {
		next = http.DefaultTransport
	}
	return &transport{next, l, key, slices.Clone(limits)}
}

type transport struct {
	next    http.RoundTripper
	limiter *core.Limiter
	key     string
	limits  []core.Limit
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.limiter.Wait(r.Context(), t.key, t.limits...); err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // A RoundTripper must, even when it fails.
		}
		return nil, err
	}
	return t.next.RoundTrip(r)
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach next.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.next}).CloseIdleConnections()
}
