package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ratelimit/ratelimit/core"
)

// ErrNoKey reports a [Client] that lacks what a rule is keyed by.
var ErrNoKey = errors.New("ratelimit: the client has no key under this rule")

// An Explanation is what one rule would do with a request.
type Explanation struct {
	Rule   string
	Effect Effect
	Shadow bool
	// Key, Cost and Limits are set if the Effect is [Charged]. Key is empty if it
	// would be the address of a Client that has none.
	Key    string
	Cost   int64
	Limits []core.Limit
}

// Explain returns the rules of the policy's file that cover a client's request,
// and what each would do. It charges nothing, and does not ask Redis.
func (p *Policy) Explain(c Client) ([]Explanation, error) {
	edition := p.current.Load()
	if edition.rules == nil {
		return nil, errNoFile
	}
	req, err := c.request(&edition.settings)
	if err != nil {
		return nil, err
	}
	var all []Explanation
	for _, pattern := range edition.rules.match(nil, req.Source) {
		r, t, effect := edition.rules.rules[pattern.Owner], terms{}, Exempted
		if req.pattern = pattern.Text; !anyPicks(edition.exempt, req) {
			t, effect = r.terms(req)
		}
		all = append(all, Explanation{r.name, effect, r.shadow, t.key, t.cost, t.limits})
	}
	return all, nil
}

// Usage returns where a client stands under each limit of a rule, in the plan
// that the client's fields select. It charges nothing.
func (p *Policy) Usage(ctx context.Context, name string, c Client) ([]core.Usage, error) {
	type budget struct {
		key    string
		limit  core.Limit
		shadow bool
	}
	var all []core.Usage
	seen := map[budget]bool{} // Rules of one name may share one.
	err := p.forClient(name, c, func(r *rule, t terms) error {
		usages, err := p.limiter.Inspect(ctx, r.check(t))
		for _, u := range usages {
			if b := (budget{u.Key, u.Under, r.shadow}); !seen[b] {
				seen[b], all = true, append(all, u)
			}
		}
		return err
	})
	return all, err
}

// Reset gives a client its whole budget back under a rule, in every plan that the
// policy knows, and lifts its bans.
func (p *Policy) Reset(ctx context.Context, name string, c Client) error {
	return p.forClient(name, c, func(r *rule, t terms) error {
		for _, t.limits = range append(slices.Collect(maps.Values(r.plans)), t.limits, r.limits) {
			if err := p.limiter.ResetAll(ctx, r.check(t)); err != nil {
				return err
			}
		}
		return nil
	})
}

// forClient calls f for each rule of a name under which the client has a key.
func (p *Policy) forClient(name string, c Client, f func(*rule, terms) error) error {
	rules := p.named(name)
	if len(rules) == 0 {
		return fmt.Errorf("%w: %q", ErrUnknownRule, name)
	}
	req, err := c.request(&p.current.Load().settings)
	if err != nil {
		return err
	}
	err = fmt.Errorf("%w: %q", ErrNoKey, name)
	done := map[string]bool{}
	for _, r := range rules {
		// An exemption hides nothing from an operator, and a cost is of no interest.
		plain := &rule{Rule: r.Rule}
		plain.except, plain.cost = nil, nil
		req.pattern = r.patternFor(req.Source)
		t, _ := plain.terms(req)
		if id := fmt.Sprint(r.outline(), t.limits, t.key); t.key != "" && !done[id] {
			done[id] = true
			if err = f(r, t); err != nil {
				return err
			}
		}
	}
	return err
}
