package main

import (
	"fmt"
	"slices"
)

// A target compares one of our figures with a rival's, or with a fixed bound.
type target struct {
	metric *metric
	// ratio is how many times better than the rival ours must be. At 0 the
	// comparison is only reported.
	ratio float64
	// rival names a contender. If it is empty, the rival is the best peer.
	rival string
	// bound, if set, is what the figure must stay under, and there is no rival.
	bound float64
}

func times(ratio float64, m *metric) target { return target{metric: m, ratio: ratio} }
func compare(m *metric) target              { return target{metric: m} }
func under(bound float64, m *metric) target { return target{metric: m, bound: bound} }

func (t target) against(rival string) target {
	t.rival = rival
	return t
}

// none is a bound on allocations that leaves room for the harness's own.
const none = 0.05

func (t target) String() string {
	switch {
	case t.bound == none:
		return "no " + t.metric.name
	case t.bound > 0:
		return fmt.Sprintf("%s under %s", t.metric.name, t.metric.format(t.bound))
	case t.ratio == 0:
		return t.metric.name + " ratio"
	}
	return fmt.Sprintf("%s ratio ≥ %s", t.metric.name, formatRatio(t.ratio))
}

// A verdict is how one of our contenders did against a target.
type verdict struct {
	// rival is nil, and ratio 0, for a bound.
	rival    *score
	ratio    float64
	required bool
	met      bool
}

func (v verdict) missed() bool { return v.required && !v.met }

// judge reports false if the target says nothing of this contender.
func (r result) judge(t target, s score) (verdict, bool) {
	figure, measured := s.figures[t.metric]
	if !measured || !s.role.isOurs() || s.name == t.rival {
		return verdict{}, false
	}
	if t.bound > 0 {
		return verdict{required: true, met: figure < t.bound}, s.role == held
	}
	rivals := slices.DeleteFunc(slices.Clone(r.scores), func(other score) bool {
		_, measured := other.figures[t.metric]
		return !measured || other.name != t.rival && (t.rival != "" || other.role != peer)
	})
	var v verdict
	for _, rival := range rivals {
		ratio := advantage(t.metric, figure, rival.figures[t.metric])
		if v.rival == nil || ratio < v.ratio {
			v = verdict{&rival, ratio, t.ratio > 0 && s.role == held, ratio >= t.ratio}
		}
	}
	return v, v.rival != nil
}

// advantage returns how many times better ours is than theirs.
func advantage(m *metric, ours, theirs float64) float64 {
	// Noise can put the difference from a baseline at or below zero.
	ours, theirs = max(ours, 1), max(theirs, 1)
	if m.moreIsBetter {
		return ours / theirs
	}
	return theirs / ours
}
