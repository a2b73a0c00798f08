package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/algo"
	"github.com/ratelimit/ratelimit/internal/statekey"
	"github.com/ratelimit/ratelimit/internal/table"
)

// Ping runs the script on every node that holds a partition.
func (s *Store) Ping(ctx context.Context) error {
	bounded, cancel := context.WithTimeoutCause(s.ctx, s.Timeout, errTimeout)
	defer cancel()
	result := make(chan error, 1)
	s.spawn(func() { result <- s.pingNodes(bounded) })
	select {
	case err := <-result:
		return err
	case <-bounded.Done():
		return context.Cause(bounded)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) pingNodes(ctx context.Context) error {
	lanes := map[string]*lane{}
	for i := range s.lanes {
		node, err := s.topology.locate(ctx, s.lanes[i].tag)
		if err != nil {
			return err
		}
		lanes[node.name] = &s.lanes[i]
	}
	var (
		probes sync.WaitGroup
		errs   = make([]error, len(s.lanes))
		n      int
	)
	for name, l := range lanes {
		result := &errs[n]
		n++
		probes.Go(func() {
			if err := s.probe(ctx, l); err != nil {
				*result = fmt.Errorf("%s: %w", name, err)
			}
		})
	}
	probes.Wait()
	return errors.Join(errs...)
}

// probe makes a call to a lane's node that needs all that a decision needs: the
// password, scripting, the commands and room to write. Its keys last a millisecond.
func (s *Store) probe(ctx context.Context, l *lane) error {
	node, err := s.topology.locate(ctx, l.tag)
	if err != nil {
		return err
	}
	if err := node.reachable(ctx); err != nil {
		return err
	}

	var tickets []*ticket
	add := func(kind algo.Kind, verb algo.Verb, cost int64, key string) {
		t, op := new(ticket), algo.Op{Kind: kind, Verb: verb, N: 1, Ceiling: algo.MaxUsed, Cost: cost, Period: 1000, Span: 1}
		t.add(&algo.Step{Op: op}, 0, table.ID{Low: uint64(kind)}, []byte(s.Prefix+key))
		tickets = append(tickets, t)
	}
	otherTag := l.tag
	if !s.topology.sharded() {
		otherTag = statekey.Tag(1) // One node of a Cluster refuses this, as it would a batch.
	}
	add(algo.Fixed, algo.Take, 1, l.tag+"ping")
	add(algo.Window, algo.Reset, 1, otherTag+"ping-reset")
	if s.usesLog.Load() {
		add(algo.Log, algo.Take, 1, l.tag+"ping-log")
		add(algo.Log, algo.Take, 2, l.tag+"ping-log")
	}

	args, _ := new(call).encode(tickets)
	if _, err = s.eval(ctx, node, args); redis.IsTryAgainError(err) {
		return nil // The node is well, and the slot is moving.
	}
	return err
}
