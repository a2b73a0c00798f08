package policy_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/httpview"
	"github.com/ratelimit/ratelimit/internal/redistest"
	"github.com/ratelimit/ratelimit/policy"
)

// check takes a request from the caller through a guard for each rule, outermost
// first, as adapters would. It returns the last verdict.
func (s *site) check(ctx context.Context, rules ...policy.Rule) (v *policy.Verdict) {
	for _, r := range rules {
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		if v = s.policy.Guard(r).Check(httpview.View{Request: request}); v != nil {
			ctx = v.Context()
		}
	}
	return v
}

func TestInnerRefusalRefundsEveryOuterMiddleware(t *testing.T) {
	s := newSite(t, nil)
	v := s.check(t.Context(), policy.Limit("global", core.PerHour(1)), policy.Limit("trial", core.PerHour(9)).Shadow(),
		policy.Limit("group", core.PerHour(9)), policy.Limit("route", core.PerHour(5)).Cost(6))
	if v.Status != 429 || v.Rule != "route" || !strings.Contains(v.Problem(), "ever allows") {
		t.Errorf("%d by %q: %s", v.Status, v.Rule, v.Problem())
	}
	must(t, v.Settle("global", 1))
	must(t, v.Settle("route", 1))
	s.expectLeft("global", caller, 1)
	s.expectLeft("trial", caller, 9)
	s.expectLeft("group", caller, 9)
}

func TestStackShowsTheTightestRuleAndAllDelaysAndOutages(t *testing.T) {
	rules := []policy.Rule{
		policy.Limit("tight", core.PerHour(3)),
		policy.Limit("queue", core.LeakyBucket(1, time.Minute, 9)),
	}
	for _, order := range []string{"tight outside", "tight inside"} {
		t.Run(order, func(t *testing.T) {
			inMemory(t, func(t *testing.T, s *site) {
				s.check(t.Context(), rules...)
				start := time.Now()
				v := s.check(t.Context(), rules...)
				if held := time.Since(start); v.Rule != "tight" || v.Remaining != 1 || v.Delay != time.Minute || held != time.Minute {
					t.Errorf("held for %v by %q: %+v", held, v.Rule, v.Decision)
				}
			})
			proxy := redistest.NewProxy(t, miniredis.RunT(t).Addr())
			proxy.FailWith("OOM command not allowed")
			outer := newSite(t, proxy.Client()).check(t.Context(), rules[0])
			if v := newSite(t, nil).check(outer.Context(), rules[1]); !v.Degraded {
				t.Errorf("the outer outage does not show: %+v", v.Decision)
			}
		})
		slices.Reverse(rules)
	}
}

func TestOfRulesEquallySpentTheSlowestIsShown(t *testing.T) {
	inMemory(t, func(_ *testing.T, s *site) {
		s.with(policy.Headers(policy.IETF)).serve(
			policy.Limit("minute", core.PerMinute(2)),
			policy.Limit("bucket", core.TokenBucket(1, 45*time.Second, 2)),
		)
		s.expect("200", "GET /")
		s.expectHeaders(`Ratelimit-Policy: "bucket";q=1;w=45, Ratelimit: "bucket";r=0;t=45`, "GET /")
		s.expectHeaders(`Ratelimit-Policy: "minute";q=2;w=60, Ratelimit: "minute";r=0;t=60, Retry-After: 60`, "GET /")
	})
}

func TestLeavingTheQueueFreesItsTurnAndSlot(t *testing.T) {
	inMemory(t, func(t *testing.T, s *site) {
		queue := policy.Limit("queue", core.LeakyBucket(1, time.Hour, 3), core.Concurrent(1, time.Minute))
		s.check(t.Context(), queue).Release()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		v := s.check(ctx, policy.Limit("outer", core.PerHour(9)), queue)
		if v.Status != 503 || v.RetryAfter != time.Second {
			t.Errorf("%d, retry after %v", v.Status, v.RetryAfter)
		}
		must(t, v.Settle("outer", 0)) // A refused request has nothing to report.
		s.expectLeft("queue", caller, 2, 1)
		s.expectLeft("outer", caller, 8) // A client that leaves still counts.
	})
}

func TestCountOnlyCountsClientThatLeftBeforeRelease(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(v *policy.Verdict, cancel func())
		left int64
	}{
		"it left":                 {func(v *policy.Verdict, cancel func()) { cancel(); v.Finish(200); v.Release() }, 8},
		"its status is set later": {func(v *policy.Verdict, cancel func()) { v.Release(); cancel(); v.Finish(200) }, 9},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, nil)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			c.end(s.check(ctx, policy.Limit("login", core.PerHour(9)).CountOnly(func(int) bool { return false })), cancel)
			s.expectLeft("login", caller, c.left)
		})
	}
}

func TestSettleAfterTheClientLeftSucceeds(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		ctx, cancel := context.WithCancel(t.Context())
		v := s.check(ctx, policy.Limit("metered", core.PerHour(100)))
		cancel()
		must(t, v.Settle("metered", 40))
		s.expectLeft("metered", caller, 60)
	})
}

func TestClosedLimiterRefusesUnlessOnlyShadowsApply(t *testing.T) {
	s, rule := newSite(t, nil), policy.Limit("api", core.PerHour(9))
	must(t, s.limiter.Close())
	s.serve(rule, rule.Shadow()).expect("503", "GET /")
	s.serve(rule.Shadow()).expect("200", "GET /")
}

func TestOverlappingRoutesWithTooManyLimitsAre500(t *testing.T) {
	rules := slices.Repeat([]policy.Rule{policy.Limit("api", core.PerHour(9)).Routes("/")}, 65)
	s := newSite(t, nil).serve(rules...)
	s.expect("500", "GET /")
	s.expectLogged(1, "at most 64")
}
