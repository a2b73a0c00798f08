package policy

import (
	"cmp"
	"context"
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
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range set.rules {
		p.coded[fmt.Sprintf("%q %v %v", r.name, r.limits, r.shadow)] = r
	}
	return &Guard{p, set}
}

// Check decides a request, and holds it for its turn in any leaky bucket. It
// returns nil if no rule applies.
func (g *Guard) Check(src keyfunc.Source) *Verdict {
	p := g.policy
	edition, set := p.current.Load(), g.rules
	if set == nil {
		set = edition.rules
	}
	matched := set.match(make([]*routes.Pattern, 0, 8), src)
	if len(matched) == 0 {
		return nil
	}

	v := newVerdict(g, src, &edition.proxies)
	p.noticeProxy(&v.request, &edition.settings)
	if anyPicks(edition.exempt, &v.request) {
		return nil
	}
	checks := make([]core.Check, 0, 2)
	for _, pattern := range matched {
		r := set.rules[pattern.Owner]
		v.request.pattern = pattern.Text
		t, effect := r.terms(&v.request)
		if effect == RefusedKey {
			return v.refuse(http.StatusForbidden, r.name)
		}
		if effect != Charged {
			continue
		}
		if err := r.fault(t); err != nil {
			if p.complain(fmt.Errorf("rule %q: %w", r.name, err)); !r.shadow {
				return v.refuse(http.StatusInternalServerError, r.name)
			}
			continue
		}
		checks, v.applied = append(checks, r.check(t)), append(v.applied, applied{r, t.key, t.cost})
	}
	if len(checks) == 0 {
		return nil
	}
	return v.decide(checks, edition.style)
}

func (v *Verdict) decide(checks []core.Check, style HeaderStyle) *Verdict {
	p, ctx := v.guard.policy, v.ctx.Context
	charge, err := p.limiter.AllowAll(ctx, checks...)
	v.charge, v.Decision = charge, charge.Decision
	if err != nil {
		return v.undecided(err)
	}

	v.describe(style)
	if !v.Allowed {
		return v.refuse(http.StatusTooManyRequests, v.Rule)
	}
	if charge.Delay > 0 {
		select {
		case <-time.After(charge.Delay):
		case <-ctx.Done():
			v.Release()
			_ = charge.Refund(ctx) // It is sent, though nobody is left to wait for it.
			return v.refuse(http.StatusServiceUnavailable, v.Rule)
		}
	}
	return v
}

// undecided refuses a request that the limiter could not decide, unless only
// shadows cover it.
func (v *Verdict) undecided(err error) *Verdict {
	status := http.StatusServiceUnavailable // Redis is down, the limiter is closed, or the client has left.
	if errors.Is(err, core.ErrInvalidLimit) {
		v.guard.policy.complain(err)
		status = http.StatusInternalServerError
	}
	if !slices.ContainsFunc(v.applied, func(a applied) bool { return !a.shadow }) {
		return nil
	}
	return v.refuse(status, "")
}

// describe finds the tightest rule, here or in the middlewares outside this one.
func (v *Verdict) describe(style HeaderStyle) {
	var (
		shown    applied
		limit    core.Limit
		tightest core.Decision
	)
	for i, a := range v.applied {
		d, l := v.charge.Of(i)
		switch {
		case a.shadow:
			if !d.Allowed {
				v.guard.policy.reportShadow(a, d)
			}
		case shown.rule == nil || tighter(&d, &tightest):
			shown, limit, tightest = a, l, d
		}
	}
	if shown.rule != nil {
		v.Rule = shown.name
	}
	if outer := v.outer; outer != nil && v.Allowed && outer.Remaining <= v.Remaining {
		degraded, delay := v.Degraded || outer.Degraded, v.Delay+outer.Delay
		v.Decision, v.Rule = outer.Decision, outer.Rule // Its headers are set already.
		v.Degraded, v.Delay = degraded, delay
	} else if limit != core.Unlimited() && shown.rule != nil {
		v.headers.describe(style, &v.Decision, shown, limit)
	}
}

// tighter orders rules as the limiter orders limits. Only a refusal has a wait.
func tighter(a, b *core.Decision) bool {
	return cmp.Or(
		cmp.Compare(b.RetryAfter, a.RetryAfter),
		cmp.Compare(a.Remaining, b.Remaining),
		cmp.Compare(b.ResetAfter, a.ResetAfter),
	) < 0
}

// refuse makes v a refusal, which costs nothing in the outer middlewares either.
func (v *Verdict) refuse(status int, rule string) *Verdict {
	v.Status, v.Rule, v.Allowed = status, rule, false
	if status == http.StatusServiceUnavailable {
		v.RetryAfter = max(v.RetryAfter, time.Second)
	}
	v.headers.retryAfter(v.RetryAfter)
	if v.ctx.Err() == nil {
		for outer := v.outer; outer != nil; outer = outer.outer {
			v.guard.policy.complainOfRefund(outer.charge.Refund(context.WithoutCancel(v.ctx.Context)))
		}
	}
	return v
}
