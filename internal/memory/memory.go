// Package memory decides steps on states kept in this process.
package memory

import (
	"cmp"
	"slices"

	"github.com/ratelimit/ratelimit/internal/algo"
	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/table"
)

// A state starts in its own entry, where counters and buckets stay.
type state struct {
	bytes  []byte
	inline [32]byte
}

type entry = table.Entry[state]

// A Store is safe for concurrent use.
type Store struct {
	// Now tells the time. It is read with the states locked, so that no state
	// sees it run backwards.
	Now func() int64

	states *table.Table[state]
}

// New returns a Store that keeps at most maxKeys states.
func New(c *clock.Clock, maxKeys int) *Store {
	return &Store{Now: c.Now, states: table.New[state](c, maxKeys)}
}

// Close stops the Store's timer.
func (s *Store) Close() { s.states.Close() }

// Decide decides each group of steps.
func (s *Store) Decide(steps []algo.Step) {
	if len(steps) == 1 && steps[0].Verb == algo.Take && steps[0].Cost <= steps[0].Ceiling {
		// The usual request has only one entry to lock.
		step := &steps[0]
		e := s.states.Lock(step.Key.ID())
		now := s.Now()
		step.Align(now)
		step.Run(bytesOf(e), now)
		release(e, step, now)
		return
	}
	for len(steps) > 0 {
		group, rest := algo.FirstGroup(steps)
		s.decideGroup(group)
		steps = rest
	}
}

func (s *Store) decideGroup(steps []algo.Step) {
	entries, states := s.lock(steps, make([]*entry, 0, 8)), make([]*[]byte, 0, 8)
	now := s.Now()
	for i, e := range entries {
		steps[i].Align(now)
		states = append(states, bytesOf(e))
	}
	algo.Decide(steps, states, now)
	for i, e := range entries {
		release(e, &steps[i], now)
	}
}

// lock appends the locked entry of each step. It locks them in the order of
// their IDs, so that no two callers wait for each other.
func (s *Store) lock(steps []algo.Step, entries []*entry) []*entry {
	type found struct {
		id    table.ID
		entry *entry
	}
	for {
		order := make([]found, 0, 8)
		entries = entries[:0]
		for i := range steps {
			id := steps[i].Key.ID()
			e := s.find(id, &steps[i])
			entries, order = append(entries, e), append(order, found{id, e})
		}
		slices.SortFunc(order, func(a, b found) int { return cmp.Compare(a.id.High, b.id.High) })
		locked := slices.DeleteFunc(order, func(f found) bool { return !f.entry.Lock() })
		if len(locked) == len(steps) {
			return entries
		}
		for _, f := range locked {
			f.entry.Unlock()
		}
	}
}

// find adds an entry to the table only for a step that may need one.
func (s *Store) find(id table.ID, step *algo.Step) *entry {
	if step.Verb == algo.Renew || step.Verb == algo.Take && step.Cost <= step.Ceiling {
		return s.states.Ensure(id)
	}
	if e := s.states.Find(id); e != nil {
		return e
	}
	return new(entry)
}

func bytesOf(e *entry) *[]byte {
	if e.Value.bytes == nil {
		e.Value.bytes = e.Value.inline[:0]
	}
	return &e.Value.bytes
}

// release records how long the entry matters and how much, and unlocks it. A
// client that has been refused outweighs any that has not.
func release(e *entry, step *algo.Step, now int64) {
	switch {
	case step.Charged:
		e.Expires = now + step.Reset
		e.Weight = 1 - float32(step.Remaining)/float32(max(step.Capacity, 1))
	case len(e.Value.bytes) == 0:
		e.Expires = 0
	case step.Struck || !step.Fits && step.Verb == algo.Take && step.Retry != algo.Never:
		e.Expires = max(e.Expires, now+step.Reset)
		e.Weight = 2 - float32(step.Remaining)/float32(max(step.Capacity, 1))
	}
	e.Unlock()
}
