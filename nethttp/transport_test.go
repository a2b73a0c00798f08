package nethttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/nethttp"
)

const vendorURL = "http://vendor.invalid/"

// A vendor is a transport that sends nothing, and notes when it was asked to.
type vendor struct {
	start  time.Time
	mu     sync.Mutex
	calls  []time.Duration
	closed bool
}

func (v *vendor) RoundTrip(*http.Request) (*http.Response, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.calls = append(v.calls, time.Since(v.start))
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func (v *vendor) CloseIdleConnections() { v.closed = true }

type body struct {
	io.Reader
	closed bool
}

func (b *body) Close() error { b.closed = true; return nil }

func newLimiter(t *testing.T) *core.Limiter {
	limiter := core.NewInMemory()
	t.Cleanup(func() { limiter.Close() })
	return limiter
}

func TestTransportsShareOneQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, v := newLimiter(t), &vendor{start: time.Now()}
		var wg sync.WaitGroup
		for range 4 {
			client := &http.Client{Transport: nethttp.Transport(v, limiter, "vendor", core.TokenBucket(1, time.Second, 2))}
			wg.Go(func() {
				if _, err := client.Get(vendorURL); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if want := []time.Duration{0, 0, time.Second, 2 * time.Second}; !slices.Equal(v.calls, want) {
			t.Errorf("calls went out at %v, want %v", v.calls, want)
		}
	})
}

func TestTransportThatCannotWaitSendsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		clientTimeout, cancelAfter time.Duration
		limit                      int64
		want                       error
		took                       time.Duration
	}{
		"the turn is past the client's timeout": {time.Second, time.Hour, 1, core.ErrDeadline, 0},
		"cancelled while waiting":               {0, time.Second, 1, context.Canceled, time.Second},
		"a limit of 0":                          {0, time.Hour, 0, core.ErrOverCapacity, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limiter, v, sent := newLimiter(t), &vendor{start: time.Now()}, &body{Reader: strings.NewReader("x")}
				if _, err := limiter.Allow(t.Context(), "vendor", core.PerMinute(c.limit)); err != nil {
					t.Fatal(err)
				}
				ctx, cancel := context.WithCancel(t.Context())
				defer time.AfterFunc(c.cancelAfter, cancel).Stop()
				r, _ := http.NewRequestWithContext(ctx, http.MethodPost, vendorURL, sent)
				client := &http.Client{Timeout: c.clientTimeout, Transport: nethttp.Transport(v, limiter, "vendor", core.PerMinute(c.limit))}
				if _, err := client.Do(r); !errors.Is(err, c.want) || time.Since(v.start) != c.took {
					t.Errorf("got %v after %v, want %v after %v", err, time.Since(v.start), c.want, c.took)
				}
				if len(v.calls) > 0 || !sent.closed {
					t.Errorf("calls went out at %v, and the body's closing is %v", v.calls, sent.closed)
				}
			})
		})
	}
}

func TestTransportClosesIdleConnections(t *testing.T) {
	v := new(vendor)
	(&http.Client{Transport: nethttp.Transport(v, newLimiter(t), "vendor", core.PerSecond(1))}).CloseIdleConnections()
	if !v.closed {
		t.Error("the call did not reach the next transport")
	}
}

func TestTransportPanicsWhenBuiltWrong(t *testing.T) {
	for name, build := range map[string]func(){
		"no limiter":       func() { nethttp.Transport(nil, nil, "vendor", core.PerSecond(1)) },
		"no limits":        func() { nethttp.Transport(nil, newLimiter(t), "vendor") },
		"a negative limit": func() { nethttp.Transport(nil, newLimiter(t), "vendor", core.PerSecond(-1)) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("it did not panic")
				}
			}()
			build()
		})
	}
}
