package policy_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/policy"
)

// outlived serves one request from the caller and then some from a stranger. It
// returns the context of the first.
func outlived(s *site, rule policy.Rule, during func(context.Context)) (first context.Context) {
	s.handler = nethttp.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if first == nil {
			first = r.Context()
			during(first)
		}
	}), s.policy, rule)
	s.expect("200", "GET /")
	s.expect("200 200 200", "GET /", "from "+stranger.Address+":1")
	return first
}

var stranger = policy.Client{Address: "192.0.2.2"}

func TestSettleAfterTheHandlerChargesItsOwnRequest(t *testing.T) {
	plain := policy.Limit("metered", core.PerHour(100))
	for name, c := range map[string]struct {
		rule   policy.Rule
		during func(context.Context)
	}{
		"the rule has a cost":     {plain.Cost(1), func(context.Context) {}},
		"the handler called From": {plain, func(ctx context.Context) { policy.From(ctx) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, nil)
			must(t, policy.From(outlived(s, c.rule, c.during)).Settle("metered", 40))
			s.expectLeft("metered", caller, 60)
			s.expectLeft("metered", stranger, 97)
		})
	}
}

func TestSettleTooLateChargesNobodyElse(t *testing.T) {
	s := newSite(t, nil)
	v := policy.From(outlived(s, policy.Limit("metered", core.PerHour(100)), func(context.Context) {}))
	if err := v.Settle("metered", 40); err == nil || !strings.Contains(err.Error(), "too late") {
		t.Errorf("got %v", err)
	}
	if v.Remaining != 99 || v.Rule != "metered" {
		t.Errorf("the verdict now shows %d left under %q", v.Remaining, v.Rule)
	}
	s.expectLeft("metered", caller, 99)
	s.expectLeft("metered", stranger, 97)
}
