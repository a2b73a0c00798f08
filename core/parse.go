package core

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxText      = 4096
	defaultLease = 30 * time.Second
)

// Parse reads a list of limits, separated by commas, semicolons or lines. Case
// and spacing do not matter.
//
//	100/min   100 per minute   5/2s   10r/s   1000-H    SlidingWindow
//	100/min log                                         SlidingLog
//	100/min fixed                                       FixedWindow
//	10/s burst 20                                       TokenBucket
//	10/s queue 20                                       LeakyBucket
//	10/s gcra 19                                        GCRA
//	1000/month calendar Europe/Paris                    Quota (UTC if no zone is named)
//	5 concurrent   5 concurrent lease 10s               Concurrent (the lease is 30s if not given)
//	ban 1h after 10/min                                 Ban
//	unlimited                                           Unlimited
//
// Text that could be read in two ways, such as "1,000/h", is an error. Every
// error matches [ErrInvalidLimit].
func Parse(text string) ([]Limit, error) {
	if len(text) > maxText {
		return nil, fmt.Errorf("%w: the text is longer than %d bytes", ErrInvalidLimit, maxText)
	}
	if at := groupedDigits.FindString(text); at != "" {
		return nil, fmt.Errorf("%w %q: the comma in %q is ambiguous: write numbers without one, and put a space after one between limits",
			ErrInvalidLimit, text, at)
	}
	var limits []Limit
	for _, item := range separator.Split(text, -1) {
		if item = strings.Join(strings.Fields(item), " "); item == "" {
			continue
		}
		limit, err := parseLimit(item)
		if err != nil {
			return nil, fmt.Errorf("%w %q: %w", ErrInvalidLimit, item, err)
		}
		limits = append(limits, limit)
	}
	if err := Validate(limits...); err != nil {
		return nil, err
	}
	return limits, nil
}

var (
	groupedDigits = regexp.MustCompile(`\d+,(\d+|\s+0\d+)`)
	separator     = regexp.MustCompile(`(?i)[,;\r\n]|\sand\s`)

	banForm        = regexp.MustCompile(`(?i)^ban (?:for )?(.+) after (.+)$`)
	concurrentForm = regexp.MustCompile(`(?i)^(\S+) concurrent(?: lease[ =]+(.+))?$`)
	// A rate is a count, perhaps a noun, a divider, and a period. A style may follow.
	rateForm  = regexp.MustCompile(`(?i)^(.+?) ?(?:r|reqs?|requests?|refusals?)?(?: ?/ ?| per | every |\b ?- ?\b)(.+)$`)
	styleWord = regexp.MustCompile(`(?i) (?:sliding|log|fixed|token|burst|leaky|queue|gcra|calendar)(?:\b|\d)`)
	sizedForm = regexp.MustCompile(`^(?:token bucket |leaky bucket (?:queue)?|gcra )?(burst|queue|gcra|)[ =:]*([^a-z ]+)$`)
)

func parseLimit(text string) (Limit, error) {
	if strings.EqualFold(text, "unlimited") {
		return Unlimited(), nil
	}
	if m := banForm.FindStringSubmatch(text); m != nil {
		length, err := parseDuration(m[1])
		n, within, rateErr := parseRate(m[2])
		return Ban(n, within, length), cmp.Or(err, rateErr)
	}
	if m := concurrentForm.FindStringSubmatch(text); m != nil {
		n, err := parseCount(m[1])
		lease, leaseErr := parseDuration(cmp.Or(m[2], defaultLease.String()))
		return Concurrent(n, lease), cmp.Or(err, leaseErr)
	}

	rate, style := text, ""
	if at := styleWord.FindStringIndex(text); at != nil {
		rate, style = text[:at[0]], text[at[0]+1:]
	}
	if word, zone, _ := strings.Cut(style, " "); strings.EqualFold(word, "calendar") {
		return parseQuota(rate, cmp.Or(zone, "UTC"))
	}
	n, period, err := parseRate(rate)
	if err != nil {
		return Limit{}, err
	}
	return styled(n, period, strings.ToLower(style))
}

func styled(n int64, period time.Duration, style string) (Limit, error) {
	switch style {
	case "", "sliding", "sliding window":
		return SlidingWindow(n, period), nil
	case "log", "sliding log":
		return SlidingLog(n, period), nil
	case "fixed", "fixed window":
		return FixedWindow(n, period), nil
	}
	m := sizedForm.FindStringSubmatch(style)
	if m == nil {
		return Limit{}, fmt.Errorf(`cannot read %q: after the rate, write one of "fixed", "log", "burst N", "queue N", "gcra N" or "calendar ZONE"`, style)
	}
	size, err := parseCount(m[2])
	switch word := style[:4]; {
	case word == "gcra" && m[1] != "queue":
		return GCRA(n, period, size), err
	case word == "queu", word == "leak" && m[1] == "":
		return LeakyBucket(n, period, size), err
	case word == "burs", word == "toke" && (m[1] == "" || m[1] == "burst"):
		return TokenBucket(n, period, size), err
	}
	return Limit{}, fmt.Errorf("%q names two algorithms", style)
}

// splitRate returns the count of a rate, and its period as text.
func splitRate(text string) (int64, string, error) {
	m := rateForm.FindStringSubmatch(text)
	if m == nil {
		return 0, "", errors.New(`expected a count and a period, such as "100/min"`)
	}
	n, err := parseCount(m[1])
	return n, m[2], err
}

func parseRate(text string) (int64, time.Duration, error) {
	n, period, err := splitRate(text)
	if err != nil {
		return 0, 0, err
	}
	length, err := parseDuration(period)
	return n, length, err
}

func parseQuota(rate, zone string) (Limit, error) {
	n, period, err := splitRate(rate)
	if err != nil {
		return Limit{}, err
	}
	if strings.EqualFold(period, string(Month)) {
		return Quota(n, Month, zone), nil
	}
	length, _ := unitLength(period)
	unit, ok := map[time.Duration]CalendarUnit{time.Hour: Hour, day: Day, 7 * day: Week}[length]
	if !ok {
		return Limit{}, fmt.Errorf("a calendar quota is per hour, day, week or month, not per %q", period)
	}
	return Quota(n, unit, zone), nil
}

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, 63)
	if err != nil {
		return 0, fmt.Errorf("the count %q must be a whole number from 0 to 10^12", text)
	}
	return int64(n), nil
}
