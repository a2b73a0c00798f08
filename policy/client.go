package policy

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/ratelimit/ratelimit/internal/httpview"
	"github.com/ratelimit/ratelimit/internal/known"
)

// A Client is somebody as an operator knows them. Set the fields that the rule in
// question is keyed by; the policy derives the key as it would from a request.
type Client struct {
	// Address is the client's IP address, an IPv6 network, or "unix". If Header
	// holds forwarding headers, it is the peer that sent them.
	Address string
	// User is what [keyfunc.User] finds, under any context key that Values lacks.
	User string
	// APIKey is what [keyfunc.APIKey] and [keyfunc.Bearer] find, in the clear.
	APIKey string

	// Method and URL, such as "/items/1?page=2", default to "GET" and "/".
	Method, URL string
	// Route is the pattern that [keyfunc.Route] finds.
	Route  string
	Header http.Header
	// Values holds request values, such as a plan's name, by their string keys or
	// the names that [ContextKey] gives them.
	Values map[string]string
}

func (c Client) request(s *settings) (*request, error) {
	target, err := url.ParseRequestURI(cmp.Or(strings.TrimSpace(c.URL), "/"))
	if err != nil {
		return nil, fmt.Errorf("ratelimit: the client's URL: %w", err)
	}
	r := &http.Request{
		Method: strings.ToUpper(cmp.Or(c.Method, http.MethodGet)), URL: target, Pattern: c.Route,
		Host: cmp.Or(target.Host, c.Header.Get("Host")), Header: c.Header,
	}
	req := &request{Source: clientView{httpview.View{Request: r}, c, s.contextKeys}}

	// Without an address the client stays unknown, so that a key which needs one
	// is missing rather than wrong.
	if r.RemoteAddr = strings.TrimSpace(c.Address); r.RemoteAddr == "" {
		return req, nil
	}
	if network, err := netip.ParsePrefix(r.RemoteAddr); err == nil && network.Addr().Is6() {
		r.RemoteAddr = network.Addr().String()
	}
	if req.client = s.proxies.Client(req.Source); !req.client.IP.IsValid() && !strings.EqualFold(r.RemoteAddr, "unix") {
		return nil, fmt.Errorf("%w: %q is not an IP address", ErrNoKey, c.Address)
	}
	return req, nil
}

type clientView struct {
	httpview.View
	client      Client
	contextKeys map[string]any
}

func (clientView) Context() context.Context { return context.Background() }

func (v clientView) Value(key any) any {
	if key == (known.APIKey{}) {
		return v.client.APIKey
	}
	for name, value := range v.client.Values {
		if value != "" && (key == name || key == v.contextKeys[name]) {
			return strings.TrimSpace(value)
		}
	}
	return strings.TrimSpace(v.client.User)
}
