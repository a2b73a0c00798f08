package table

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
)

// A shard is an open-addressed array, never more than half full. A slot is
// written once: to drop entries or to grow, the shard publishes a new array.
// That is what lets readers go without a lock.
type shard[V any] struct {
	slots atomic.Pointer[slots[V]]

	mu    sync.Mutex // held to change the shard; taken before any entry's lock
	count int
}

type slots[V any] []atomic.Pointer[Entry[V]]

// probe returns the entry of an ID, or nil and the slot where it belongs.
func (s slots[V]) probe(id ID) (*Entry[V], uint64) {
	for i := id.High; ; i++ {
		i &= uint64(len(s) - 1)
		if e := s[i].Load(); e == nil || e.id == id {
			return e, i
		}
	}
}

func (s slots[V]) put(e *Entry[V]) {
	_, i := s.probe(e.id)
	s[i].Store(e)
}

func (s *shard[V]) find(id ID) *Entry[V] {
	slots := s.slots.Load()
	if slots == nil {
		return nil
	}
	e, _ := slots.probe(id)
	return e
}

func (s *shard[V]) add(e *Entry[V]) {
	if slots := s.slots.Load(); slots == nil || 2*(s.count+1) > len(*slots) {
		s.publish(append(s.entries(), e))
	} else {
		slots.put(e)
		s.count++
	}
}

func (s *shard[V]) entries() []*Entry[V] {
	all := make([]*Entry[V], 0, s.count+1)
	if slots := s.slots.Load(); slots != nil {
		for i := range *slots {
			if e := (*slots)[i].Load(); e != nil {
				all = append(all, e)
			}
		}
	}
	return all
}

func (s *shard[V]) publish(entries []*Entry[V]) {
	next := make(slots[V], 2<<bits.Len(uint(len(entries))))
	for _, e := range entries {
		next.put(e)
	}
	s.count = len(entries)
	s.slots.Store(&next)
}

// drop removes the entries that unwanted picks, and returns how many. It spares
// those whose adders have yet to use them.
func (s *shard[V]) drop(unwanted func(*Entry[V]) bool) int64 {
	kept := slices.DeleteFunc(s.entries(), func(e *Entry[V]) bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.dropped = e.used && unwanted(e)
		return e.dropped
	})
	dropped := s.count - len(kept)
	if dropped > 0 {
		s.publish(kept)
	}
	return int64(dropped)
}

// A rank orders entries for eviction: expired, then lightest, then soonest to expire.
type rank struct {
	weight  float32
	expires int64
}

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(a.weight, b.weight), cmp.Compare(a.expires, b.expires))
}

// evict drops what has expired, and at least a sixteenth of the shard, so that
// the cost of ranking is spread over the next many additions.
func (s *shard[V]) evict(now int64) int64 {
	ranks := make([]rank, 0, s.count)
	expired := s.drop(func(e *Entry[V]) bool {
		if e.Expires > now {
			ranks = append(ranks, rank{e.Weight, e.Expires})
		}
		return e.Expires <= now
	})
	quota := min(len(ranks)/16+1-int(expired), len(ranks))
	if quota <= 0 {
		return expired
	}
	slices.SortFunc(ranks, rank.compare)
	cut := ranks[quota-1]
	lower, _ := slices.BinarySearchFunc(ranks, cut, rank.compare)
	ties := quota - lower
	return expired + s.drop(func(e *Entry[V]) bool {
		order := rank{e.Weight, e.Expires}.compare(cut)
		if order == 0 {
			ties--
			return ties >= 0
		}
		return order < 0
	})
}
