package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfunc"
)

// ErrUnknownRule reports a name that none of the policy's rules has.
var ErrUnknownRule = errors.New("ratelimit: no such rule")

// A Verdict is what the rules made of one request. Handlers get it with [From].
type Verdict struct {
	// Decision is that of the tightest rule, among all the middlewares so far.
	core.Decision
	// Rule is that rule's name, or empty if no one rule decided.
	Rule string
	// Status is 0 if the request goes on to its handler. Otherwise it is 429 for
	// a limit, 403 for a missing key, 503 if no decision could be had, or 500 if a
	// rule's function gave a wrong answer.
	Status int

	guard   *Guard
	outer   *Verdict
	ctx     verdictContext
	request request
	charge  *core.Charge
	applied []applied // by check of the charge
	headers headers
	stayed  bool // the client was still there at Release

	firstApplied [1]applied
}

type applied struct {
	*rule
	key  string
	cost int64
}

type verdictKey struct{}

// verdictContext is context.WithValue without an allocation of its own.
type verdictContext struct {
	context.Context
	verdict *Verdict
}

func (c *verdictContext) Value(key any) any {
	if key == (verdictKey{}) {
		return c.verdict
	}
	return c.Context.Value(key)
}

func newVerdict(g *Guard, src keyfunc.Source, proxies *keyfunc.Proxies) *Verdict {
	v := new(Verdict)
	v.guard, v.request.Source, v.request.proxies = g, src, proxies
	v.ctx, v.applied = verdictContext{src.Context(), v}, v.firstApplied[:0]
	v.outer = From(v.ctx.Context)
	for outer := v.outer; outer != nil; outer = outer.outer {
		if outer.guard == g || outer.Status != 0 {
			v.outer = nil // A handler is making a request of its own, which stands alone.
		}
	}
	return v
}

// From returns the Verdict of a request, or nil if no rule applied to it. Pass
// the request's context: r.Context() in net/http, c.Request.Context() in Gin,
// c.Request().Context() in Echo, c.UserContext() in Fiber v2, c.Context() in v3.
func From(ctx context.Context) *Verdict {
	v, _ := ctx.Value(verdictKey{}).(*Verdict)
	return v
}

// Settle reports a request's true cost under a rule, such as the tokens that a
// model used. The difference is refunded or charged, into debt if need be; see
// [core.Charge.Settle]. Only the first report counts.
//
// It does nothing if the rule did not apply to this request, so it may be called
// on a nil Verdict.
func (v *Verdict) Settle(rule string, cost int64) error {
	if v == nil {
		return nil
	}
	var errs []error
	found := false
	for at := v; at != nil && at.charge != nil; at = at.outer {
		for i, a := range at.applied {
			if a.name == rule {
				found, errs = true, append(errs, at.settle(i, cost))
			}
		}
	}
	if !found && len(v.guard.policy.named(rule)) == 0 {
		return fmt.Errorf("%w: %q", ErrUnknownRule, rule)
	}
	return errors.Join(errs...)
}

func (v *Verdict) settle(check int, cost int64) error {
	ctx := context.WithoutCancel(v.ctx.Context)
	if !v.applied[check].shadow {
		return v.charge.Settle(ctx, check, cost)
	}
	// A shadow never delays, and a correction is sent even if nobody waits for it.
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	_ = v.charge.Settle(ctx, check, cost)
	return nil
}

// Context returns the request's context with the Verdict in it. An adapter passes
// it on to the handler.
func (v *Verdict) Context() context.Context { return &v.ctx }

// NeedsStatus reports whether the adapter must call [Verdict.Finish].
func (v *Verdict) NeedsStatus() bool {
	return slices.ContainsFunc(v.applied, func(a applied) bool { return a.countOnly != nil })
}

// Finish refunds the rules that do not count a response of this status. An
// adapter calls it once the handler has returned, and not after a panic. If the
// framework sets the status later still, it may come after [Verdict.Release].
func (v *Verdict) Finish(status int) {
	for i, a := range v.applied {
		if a.countOnly != nil && (v.stayed || v.ctx.Err() == nil) && !a.countOnly(status) {
			v.guard.policy.complainOfRefund(v.settle(i, 0))
		}
	}
}

// Release frees the request's concurrency slots. An adapter defers it.
func (v *Verdict) Release() {
	// From here on, outer middleware may cancel the context with the client still there.
	if v.NeedsStatus() {
		v.stayed = v.ctx.Err() == nil
	}
	if v.charge != nil {
		v.guard.policy.complainOfRefund(v.charge.Release())
	}
}
