package policy

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

const logInterval = 10 * time.Second

// A throttle keeps a line that any request could cause to one each logInterval.
type throttle struct {
	next  atomic.Int64
	count atomic.Int64
}

// due counts an occurrence. If a line is due, it returns how many there have been
// since the last.
func (t *throttle) due() (count int64, ok bool) {
	t.count.Add(1)
	now, next := time.Now().UnixNano(), t.next.Load()
	if now < next || !t.next.CompareAndSwap(next, now+int64(logInterval)) {
		return 0, false
	}
	return t.count.Swap(0), true
}

func (p *Policy) complain(err error) {
	if count, ok := p.complaints.due(); ok {
		p.limiter.Logger().Error("ratelimit: a rule could not be applied", "cause", err, "times", count)
	}
}

// complainOfRefund leaves out what the limiter logs itself, or what is no fault.
func (p *Policy) complainOfRefund(err error) {
	if err != nil && !errors.Is(err, core.ErrUnavailable) && !errors.Is(err, core.ErrClosed) {
		p.complain(err)
	}
}

func (p *Policy) reportShadow(a applied, d core.Decision) {
	if count, ok := a.shadowLog.due(); ok {
		p.limiter.Logger().Info("ratelimit: a shadow rule would have refused",
			"rule", a.name, "key", a.key, "limit", d.Limit, "times", count)
	}
}

// noticeProxy warns, once, of what looks like a proxy that nobody has declared:
// all of its clients would share one budget.
func (p *Policy) noticeProxy(r *request, s *settings) {
	if s.trustsProxies() || p.warnedOfProxy.Load() {
		return
	}
	// A proxy sends them every time, so after a while an occasional look will do.
	if p.proxyLooks.Load() < 1000 {
		p.proxyLooks.Add(1)
	} else if rand.N(64) > 0 {
		return
	}
	if ip := r.Client().IP; ip.IsValid() && !ip.IsPrivate() && !ip.IsLoopback() && !ip.IsLinkLocalUnicast() {
		return
	}
	for _, header := range [...]string{"X-Forwarded-For", "X-Real-Ip", "Forwarded"} {
		if r.Header(header) != "" && !p.warnedOfProxy.Swap(true) {
			p.limiter.Logger().Warn("ratelimit: a private peer sends forwarding headers, but no proxy is trusted, "+
				"so all of its clients share its address; see policy.TrustProxies", "peer", r.Client().Group, "header", header)
		}
	}
}
