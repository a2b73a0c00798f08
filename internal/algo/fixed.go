package algo

const fixedSize = 1 + timeSize + countSize

// readFixed returns zeros unless a window is open.
func readFixed(state []byte, now int64) (ends, used int64) {
	if len(state) != fixedSize || state[0] != tagFixed {
		return 0, 0
	}
	if ends = timeAt(state, 1); ends <= now {
		return 0, 0
	}
	return ends, countAt(state, 8)
}

func writeFixed(state *[]byte, ends, used int64) {
	b := resize(state, fixedSize)
	b[0] = tagFixed
	putTime(b, 1, ends)
	putCount(b, 8, used)
}

// takeFixed opens a window that ends at When, if that is set.
func (s *Step) takeFixed(state *[]byte, now int64, write bool) {
	ends, used := readFixed(*state, now)
	if ends == 0 || ends > now+2*s.Period {
		repair := ends > 0
		if ends = s.When; ends == 0 {
			ends = now + s.Period
		}
		if repair {
			*state = nil
			writeFixed(state, ends, used)
		}
	}

	if s.Fits = used+s.Cost <= s.Ceiling; !s.Fits {
		s.Retry = ends - now
	} else if write {
		used += s.Cost
		writeFixed(state, ends, used)
		s.Charged, s.Stamp = true, ends
	}
	s.Remaining = max(s.Capacity-used, 0)
	if used > 0 {
		s.Next, s.Reset = ends-now, ends-now
	}
}

func (s *Step) refundFixed(state *[]byte, now int64) {
	switch ends, used := readFixed(*state, now); {
	case ends != s.When:
	case used <= s.Cost:
		*state = (*state)[:0]
	default:
		writeFixed(state, ends, used-s.Cost)
	}
}
