package algo

const bannedSize = 1 + timeSize

// takeBan fits unless the key is banned. Span is the length of a ban.
func (s *Step) takeBan(state *[]byte, now int64) {
	b := *state
	if len(b) != bannedSize || b[0] != tagBanned || timeAt(b, 1) <= now {
		s.Fits, s.Remaining = true, s.Capacity
		if last, latest := s.newest(b, now); last > 0 {
			s.Reset = latest + s.Period - now
		}
		return
	}
	wait := timeAt(b, 1) - now
	if wait > s.Span+s.Period {
		*state = nil
		s.ban(state, now)
		return
	}
	s.Retry, s.Next, s.Reset = wait, wait, wait
}

// strike counts a refusal, and bans the key at the Nth.
func (s *Step) strike(state *[]byte, now int64) {
	strikes := Step{Op: Op{N: s.N, Ceiling: s.N - 1, Cost: 1, Period: s.Period, Span: s.Period / Cells}}
	strikes.takeWindow(state, now, true)
	if s.Reset = strikes.Reset; !strikes.Fits {
		s.ban(state, now)
	}
	s.Struck = true
}

func (s *Step) ban(state *[]byte, now int64) {
	b := resize(state, bannedSize)
	b[0] = tagBanned
	putTime(b, 1, now+s.Span)
	s.Outcome = Outcome{Retry: s.Span, Next: s.Span, Reset: s.Span}
}
