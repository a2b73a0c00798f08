package redistest

// Addrs returns the addresses of the sentinels.
func (s *Sentinel) Addrs() []string { return s.addrs }
