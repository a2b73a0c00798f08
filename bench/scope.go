package main

import (
	"errors"
	"fmt"
	"slices"
)

var errSkipped = errors.New("skipped")

// A scope is to a row what testing.T is to a test: it holds the clean-ups, and
// ends the row at its first failure. Use it from the row's own goroutine.
type scope struct {
	cleanups []func()
	// subject names the contender at work, for the message of a failure.
	subject string
}

type abort struct{ err error }

// within runs f and then its clean-ups, and returns what ended it early.
func within(f func(*scope)) (err error) {
	s := new(scope)
	defer func() {
		switch p := recover().(type) {
		case nil:
		case abort:
			err = p.err
		default:
			panic(p)
		}
	}()
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	}()
	f(s)
	return nil
}

func (s *scope) Helper() {}

func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *scope) Fatalf(format string, args ...any) {
	panic(abort{fmt.Errorf("%s: %s", s.subject, fmt.Sprintf(format, args...))})
}

func (s *scope) Skipf(format string, args ...any) {
	panic(abort{fmt.Errorf("%w: %s", errSkipped, fmt.Sprintf(format, args...))})
}

func (s *scope) must(err error) {
	if err != nil {
		s.Fatalf("%v", err)
	}
}
