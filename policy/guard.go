package policy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/routes"
	"github.com/ratelimit/ratelimit/keyfunc"
)

// A Guard is one middleware without its framework. Only adapters need it: they
// call [Guard.Check], and carry out the [Verdict].
type Guard struct {
	policy *Policy
	rules  *ruleSet // nil for the policy's own
}

// Guard returns a Guard for the rules, or if there are none for those of the
// policy's file. It panics if a rule is wrong, or there is none at all.
func (p *Policy) Guard(rules ...Rule) *Guard {
	if len(rules) == 0 {
		if p.current.Load().rules == nil {
			panic(fmt.Errorf("%w: no rules: give the middleware some, or Load the policy from a file", ErrInvalid))
		}
		return &Guard{policy: p}
	}
	set := new(ruleSet)
	for _, r := range rules {
		if err := set.add(r); err != nil {
			panic(fmt.Errorf("%w: %w", ErrInvalid, err))
		}
	}
	p.remember(set.rules)
	return &Guard{p, set}
}

// Check decides a request, and holds it for its turn in any leaky bucket. It
// returns nil if no rule applies.
func (g *Guard) Check(src keyfunc.Source) *Verdict {
	edition, set := g.policy.current.Load(), g.rules
	if set == nil {
		set = edition.rules
	}
	matched := set.match(make([]*routes.Pattern, 0, 8), src)
	if len(matched) == 0 {
		return nil
	}

	v := newVerdict(g, src, &edition.proxies)
	if !v.gather(edition, set, matched) || v.Status == 0 && !v.decide(edition.style) {
		v.recycle()
		return nil
	}
	if v.Status != 0 {
		v.recycle()
	} else if v.needsStatus || slices.ContainsFunc(v.applied, func(a applied) bool { return a.rule.cost != nil }) {
		v.keep()
	}
	return v
}

// gather finds the check of each rule, or a reason to refuse the request without
// them. It reports false if there is neither.
func (v *Verdict) gather(e *edition, set *ruleSet, matched []*routes.Pattern) bool {
	p := v.guard.policy
	p.noticeProxy(&v.request, &e.settings)
	if anyPicks(e.exempt, &v.request) {
		return false
	}
	for _, pattern := range matched {
		r := set.rules[pattern.Owner]
		v.request.pattern = pattern.Text
		t, effect := r.terms(&v.request)
		if effect == RefusedKey {
			v.refuse(http.StatusForbidden, r.name)
			return true
		}
		if effect != Charged {
			continue
		}
		if err := r.fault(t); err != nil {
			if p.complain(fmt.Errorf("rule %q: %w", r.name, err)); !r.shadow {
				v.refuse(http.StatusInternalServerError, r.name)
				return true
			}
			continue
		}
		v.checks, v.applied = append(v.checks, r.check(t)), append(v.applied, applied{r, t.key, t.cost})
		v.needsStatus = v.needsStatus || r.countOnly != nil
	}
	return len(v.checks) > 0
}

// decide asks the limiter. It reports false if the request is none of our business after all.
func (v *Verdict) decide(style HeaderStyle) bool {
	ctx := v.ctx.Context
	err := v.guard.policy.limiter.AllowInto(ctx, &v.charge, v.checks...)
	if v.Decision = v.charge.Decision; err != nil {
		return v.undecided(err)
	}

	v.describe(style)
	if !v.Allowed {
		v.refuse(http.StatusTooManyRequests, v.Rule)
	} else if v.charge.Delay > 0 {
		select {
		case <-time.After(v.charge.Delay):
		case <-ctx.Done():
			_, _ = v.charge.Release(), v.charge.Refund(ctx) // The limiter logs its own failures.
			v.refuse(http.StatusServiceUnavailable, v.Rule)
		}
	}
	return true
}

// undecided refuses a request that the limiter could not decide, unless only
// shadows cover it.
func (v *Verdict) undecided(err error) bool {
	status := http.StatusServiceUnavailable // Redis is down, the limiter is closed, or the client has left.
	if errors.Is(err, core.ErrInvalidLimit) {
		v.guard.policy.complain(err)
		status = http.StatusInternalServerError
	}
	if !slices.ContainsFunc(v.applied, func(a applied) bool { return !a.shadow }) {
		return false
	}
	v.refuse(status, "")
	return true
}

// refuse makes v a refusal, which costs nothing in the outer middlewares either.
func (v *Verdict) refuse(status int, rule string) {
	v.Status, v.Rule, v.Allowed, v.needsStatus = status, rule, false, false
	if status == http.StatusServiceUnavailable {
		v.RetryAfter = max(v.RetryAfter, time.Second)
	}
	v.headers.retryAfter(v.RetryAfter)
	if v.ctx.Err() == nil {
		for outer := v.outer; outer != nil; outer = outer.outer {
			v.guard.policy.complainOfRefund(outer.refund())
		}
	}
}
