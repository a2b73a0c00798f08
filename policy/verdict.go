package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core"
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

	guard       *Guard
	outer       *Verdict // of the middleware outside this one; its ledger is kept
	ctx         verdictContext
	headers     headers
	needsStatus bool
	custody     atomic.Int32 // of the ledger
	*ledger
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

// From returns the Verdict of a request, or nil if no rule applied to it. Pass
// the request's context: r.Context() in net/http, c.Request.Context() in Gin,
// c.Request().Context() in Echo, c.UserContext() in Fiber v2, c.Context() in v3.
func From(ctx context.Context) *Verdict {
	v, _ := ctx.Value(verdictKey{}).(*Verdict)
	if v != nil {
		v.keep()
	}
	return v
}

// Settle reports a request's true cost under a rule, such as the tokens that a
// model used. The difference is refunded or charged, into debt if need be; see
// [core.Charge.Settle]. Only the first report counts.
//
// It does nothing if the rule did not apply to this request, so it may be called
// on a nil Verdict.
func (v *Verdict) Settle(rule string, cost int64) error {
	if v == nil || v.Status != 0 {
		return nil
	}
	var errs []error
	for at := v; at != nil; at = at.outer {
		if !at.keep() {
			continue
		}
		for i, a := range at.applied {
			if a.name == rule {
				errs = append(errs, at.settle(i, cost))
			}
		}
	}
	if len(errs) == 0 {
		return v.notSettled(rule)
	}
	return errors.Join(errs...)
}

// notSettled says why there was no charge to settle under a name, unless its rule
// just did not apply.
func (v *Verdict) notSettled(name string) error {
	// A rule with a cost would have kept the ledger.
	if !v.keep() && slices.ContainsFunc(v.guard.policy.named(name), func(r *rule) bool { return r.cost == nil }) {
		return fmt.Errorf("ratelimit: too late to settle %q: give the rule a Cost, or call From before the handler returns", name)
	}
	for at := v; at != nil; at = at.outer {
		if len(at.guard.policy.named(name)) > 0 {
			return nil
		}
	}
	return fmt.Errorf("%w: %q", ErrUnknownRule, name)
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

// refund gives back the whole charge.
func (v *Verdict) refund() error {
	for i, a := range v.applied {
		if a.shadow {
			_ = v.settle(i, 0) // It does not wait.
		}
	}
	return v.charge.Refund(context.WithoutCancel(v.ctx.Context))
}

// Context returns the request's context with the Verdict in it. An adapter passes
// it on to the handler.
func (v *Verdict) Context() context.Context { return &v.ctx }

// NeedsStatus reports whether the adapter must call [Verdict.Finish].
func (v *Verdict) NeedsStatus() bool { return v.needsStatus }

// Finish refunds the rules that do not count a response of this status. An
// adapter calls it once the handler has returned, and not after a panic. If the
// framework sets the status later still, it may come after [Verdict.Release].
func (v *Verdict) Finish(status int) {
	if !v.needsStatus {
		return
	}
	for i, a := range v.applied {
		if a.countOnly != nil && (v.stayed || v.ctx.Err() == nil) && !a.countOnly(status) {
			v.guard.policy.complainOfRefund(v.settle(i, 0))
		}
	}
}

// Release frees the request's concurrency slots. An adapter defers it.
func (v *Verdict) Release() {
	if v.custody.Load() == recycled {
		return
	}
	// From here on, outer middleware may cancel the context with the client still there.
	if v.needsStatus {
		v.stayed = v.ctx.Err() == nil
	}
	v.guard.policy.complainOfRefund(v.charge.Release())
	if v.outer != nil {
		v.outer.served.Store(true)
	}
	if !v.recycle() {
		v.served.Store(true)
	}
}
