package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ratelimit/ratelimit/internal/algo"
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

// probe charges a key on a lane's node and removes it, which needs all that a
// decision needs: the password, scripting, the commands and room to write.
func (s *Store) probe(ctx context.Context, l *lane) error {
	node, err := s.topology.locate(ctx, l.tag)
	if err != nil {
		return err
	}
	if err := node.reachable(ctx); err != nil {
		return err
	}
	step := algo.Step{Op: algo.Op{Kind: algo.Fixed, N: 1, Ceiling: algo.MaxUsed, Cost: 1, Period: 1_000_000, Span: 1}}
	if s.usesLog.Load() {
		step.Kind = algo.Log
	}
	var c call
	for _, step.Verb = range []algo.Verb{algo.Take, algo.Reset} {
		t := new(ticket)
		t.add(&step, 0, table.ID{}, []byte(s.Prefix+l.tag+"ping"))
		args, _ := c.encode([]*ticket{t})
		if _, err := s.eval(ctx, node, args); err != nil {
			return err
		}
	}
	return nil
}
