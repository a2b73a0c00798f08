package policy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

const (
	maxFileSize   = 1 << 20
	watchInterval = 250 * time.Millisecond
)

var errNoFile = fmt.Errorf("%w: it was not loaded from a file", ErrInvalid)

// Load returns a Policy with the settings and rules of a YAML file of up to 1 MiB.
// An adapter that is given no rules applies those. The format is in
// docs/policy-file.md, and in policy.schema.json beside this package's source.
//
// A mistake in the file is an error that matches [ErrInvalid], and gives its line.
func Load(l *core.Limiter, path string, opts ...Option) (*Policy, error) {
	p := newPolicy(l, opts)
	p.path = path
	source, err := p.read()
	if err == nil {
		err = p.adopt(source)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Reload reads the policy's file again. Each request sees all of the old policy or
// all of the new, and clients keep what they have used. If the file is bad the old
// policy stays in force, and the error is logged as well as returned.
func (p *Policy) Reload() error {
	if p.path == "" {
		return errNoFile
	}
	p.reloading.Lock()
	defer p.reloading.Unlock()
	source, err := p.read()
	if err == nil {
		err = p.adopt(source)
	}
	return p.logReload(err)
}

// Watch reloads the policy's file whenever it changes, until ctx ends. Run it in
// a goroutine. It returns ctx's error, or [ErrInvalid] if there is no file.
//
// It reads the file four times a second, which no rename or swap of symlinks can
// confuse, and waits for two readings to agree, so that it skips a file that is
// being written. A writer that pauses for longer, at a point where the file is
// valid, has that part applied until it goes on: replace the file by a rename.
func (p *Policy) Watch(ctx context.Context) error {
	if p.path == "" {
		return errNoFile
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	var (
		previous    []byte
		previousErr string
		rejected    bool // and logged, so it waits for the next change
	)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		p.reloading.Lock()
		source, err := p.read()
		if !bytes.Equal(source, previous) || fmt.Sprint(err) != previousErr {
			previous, previousErr, rejected = source, fmt.Sprint(err), false
		} else if !rejected && !bytes.Equal(source, p.current.Load().source) {
			if err == nil {
				err = p.adopt(source)
			}
			rejected = p.logReload(err) != nil
		}
		p.reloading.Unlock()
	}
}

func (p *Policy) logReload(err error) error {
	if log := p.limiter.Logger(); err != nil {
		log.Error("ratelimit: the policy file was not reloaded; the old policy stays in force", "cause", err)
	} else {
		log.Info("ratelimit: the policy file was reloaded", "path", p.path, "rules", len(p.current.Load().rules.rules))
	}
	return err
}

func (p *Policy) read() ([]byte, error) {
	f, err := os.Open(p.path)
	if err != nil {
		return nil, fmt.Errorf("ratelimit: %w", err)
	}
	defer f.Close()
	source, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("ratelimit: %w", err)
	case len(source) > maxFileSize:
		return nil, fmt.Errorf("%w: %s: the file is larger than 1 MiB", ErrInvalid, p.path)
	}
	return source, nil
}

func (p *Policy) adopt(source []byte) error {
	e, err := parseFile(source, p.options)
	if at, ok := errors.AsType[*lineError](err); ok {
		return fmt.Errorf("%w: %s:%d: %w", ErrInvalid, p.path, at.line, at.cause)
	} else if err != nil {
		return fmt.Errorf("%w: %s: %w", ErrInvalid, p.path, err)
	}
	p.current.Store(e)
	return nil
}
