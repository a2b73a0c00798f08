package policy

import (
	"cmp"
	"math"

	"github.com/ratelimit/ratelimit/core"
)

// describe shows the tightest rule, here or in the middlewares outside this one.
func (v *Verdict) describe(style HeaderStyle) {
	shown, outer := v.tightest(), v.outer
	if outer != nil && v.Allowed && outer.Remaining <= v.Remaining {
		v.Decision, v.Rule = outer.Decision, outer.Rule // Its headers are set already.
	} else if shown >= 0 {
		if v.Rule = v.applied[shown].name; v.Limit != math.MaxInt64 {
			v.setHeaders(style, shown)
		}
	}
	if outer != nil {
		v.Degraded, v.Delay = v.charge.Degraded || outer.Degraded, v.charge.Delay+outer.Delay
	}
}

// tightest returns the index of the tightest enforced rule, or -1. On the way it
// reports the shadows that would have refused.
func (v *Verdict) tightest() int {
	if len(v.applied) == 1 && !v.applied[0].shadow {
		return 0
	}
	shown, tightest := -1, core.Decision{}
	for i, a := range v.applied {
		switch d, _ := v.charge.Of(i); {
		case a.shadow && !d.Allowed:
			v.guard.policy.reportShadow(a, d)
		case !a.shadow && (shown < 0 || tighter(&d, &tightest)):
			shown, tightest = i, d
		}
	}
	return shown
}

// tighter orders rules as the limiter orders limits. Only a refusal has a wait.
func tighter(a, b *core.Decision) bool {
	return cmp.Or(
		cmp.Compare(b.RetryAfter, a.RetryAfter),
		cmp.Compare(a.Remaining, b.Remaining),
		cmp.Compare(b.ResetAfter, a.ResetAfter),
	) < 0
}
