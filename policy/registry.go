package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ratelimit/ratelimit/core"
)

// A RuleInfo describes a rule.
type RuleInfo struct {
	Name   string
	Routes []string
	Limits []core.Limit
	// Plans holds the plans of a rule from a file.
	Plans  map[string][]core.Limit
	Shadow bool
}

// Rules describes the rules of the policy's file, and then those given to its
// adapters. The result must not be changed.
func (p *Policy) Rules() []RuleInfo {
	var infos []RuleInfo
	describe := func(r *rule) { infos = append(infos, RuleInfo{r.name, r.routes, r.limits, r.plans, r.shadow}) }
	for _, r := range p.fileRules() {
		describe(r)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(p.coded)) {
		for _, outline := range slices.Sorted(maps.Keys(p.coded[name])) {
			describe(p.coded[name][outline][0])
		}
	}
	return infos
}

func (p *Policy) fileRules() []*rule {
	if set := p.current.Load().rules; set != nil {
		return set.rules
	}
	return nil
}

// byOutline groups the rules that look alike.
type byOutline map[string][]*rule

// outline is what can be compared of a rule. Its functions cannot.
func (r *rule) outline() string {
	return fmt.Sprintf("%q %v %v %q %t", r.name, r.limits, r.plans, r.routes, r.shadow)
}

// maxAlike bounds the rules kept of one outline, since a router may build its
// middleware again for each request, as gorilla/mux does.
const maxAlike = 1024

func (p *Policy) remember(rules []*rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range rules {
		if p.coded[r.name] == nil {
			p.coded[r.name] = byOutline{}
		}
		if alike, outline := p.coded[r.name], r.outline(); len(alike[outline]) < maxAlike {
			alike[outline] = append(alike[outline], r)
		}
	}
}

// named is on the path of a request that settles a rule which did not apply.
func (p *Policy) named(name string) (rules []*rule) {
	for _, r := range p.fileRules() {
		if r.name == name {
			rules = append(rules, r)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, outline := range slices.Sorted(maps.Keys(p.coded[name])) {
		rules = append(rules, p.coded[name][outline]...)
	}
	return rules
}
