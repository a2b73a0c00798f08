package nethttp

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"

	"github.com/felixge/httpsnoop"
)

// serveForStatus serves a request, and returns the status that the client gets.
// The writer that the handler sees can do whatever w can.
func serveForStatus(h http.Handler, w http.ResponseWriter, r *http.Request) (status int) {
	sent := func(code int) {
		if code >= http.StatusOK || code == http.StatusSwitchingProtocols {
			status = cmp.Or(status, code)
		}
	}
	h.ServeHTTP(httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(code int) { sent(code); next(code) }
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(b []byte) (int, error) { sent(http.StatusOK); return next(b) }
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) {
				n, err := next(src)
				if n > 0 {
					sent(http.StatusOK)
				}
				return n, err
			}
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { sent(http.StatusOK); next() }
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) { sent(http.StatusSwitchingProtocols); return next() }
		},
	}), r)
	return cmp.Or(status, http.StatusOK)
}
