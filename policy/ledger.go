package policy

import (
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfunc"
)

// A ledger is the bulk of a Verdict: what was charged, in case some must be given
// back. Most requests never look at it again, so it is reused. The Verdict itself
// cannot be, since a request's context may outlive the request.
type ledger struct {
	request request
	checks  []core.Check
	applied []applied // by check
	charge  core.Charge
	stayed  bool // the client was still there at Release
	// served says that a handler has run to its end under this charge. Like stayed,
	// it is set only on a ledger that is kept.
	served atomic.Bool
}

type applied struct {
	*rule
	key  string
	cost int64
}

// The custody of a Verdict's ledger, which changes once.
const (
	lent     = iota // until Release
	kept            // for good, since somebody may yet settle
	recycled        // it is another request's now
)

var ledgers = sync.Pool{New: func() any { return new(ledger) }}

func newVerdict(g *Guard, src keyfunc.Source, proxies *keyfunc.Proxies) *Verdict {
	v := &Verdict{guard: g, ledger: ledgers.Get().(*ledger)}
	v.request = request{Source: src, proxies: proxies}
	v.ctx = verdictContext{src.Context(), v}
	v.outer = From(v.ctx.Context)
	for outer := v.outer; outer != nil; outer = outer.outer {
		if !outer.keep() || outer.guard == g || outer.served.Load() {
			v.outer = nil // A handler is making a request of its own, which stands alone.
			break
		}
	}
	return v
}

// keep reports whether the ledger is still v's, and if so makes it v's for good.
func (v *Verdict) keep() bool {
	return v.custody.CompareAndSwap(lent, kept) || v.custody.Load() == kept
}

// recycle gives the ledger up, unless it is kept, and reports whether it did.
func (v *Verdict) recycle() bool {
	if !v.custody.CompareAndSwap(lent, recycled) {
		return false
	}
	v.request.Source, v.checks, v.applied = nil, v.checks[:0], v.applied[:0]
	ledgers.Put(v.ledger)
	return true
}
