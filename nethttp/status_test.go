package nethttp

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestStatusSeenIsTheOneSent(t *testing.T) {
	// Each does its thing before a WriteHeader(401), which may then be too late.
	for name, first := range map[string]func(http.ResponseWriter){
		"nothing":            func(http.ResponseWriter) {},
		"another status":     func(w http.ResponseWriter) { w.WriteHeader(http.StatusAccepted) },
		"early hints":        func(w http.ResponseWriter) { w.WriteHeader(http.StatusEarlyHints) },
		"Write":              func(w http.ResponseWriter) { _, _ = w.Write([]byte("x")) },
		"WriteString":        func(w http.ResponseWriter) { _, _ = io.WriteString(w, "x") },
		"ReadFrom":           func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("x")) },
		"ReadFrom, of none":  func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("")) },
		"Flush":              func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"ResponseController": func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() },
	} {
		t.Run(name, func(t *testing.T) {
			seen := make(chan int, 1)
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				seen <- serveForStatus(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					first(w)
					w.WriteHeader(http.StatusUnauthorized)
				}), w, r)
			}))
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			server.Start()
			defer server.Close()
			response, err := server.Client().Get(server.URL)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if got := <-seen; got != response.StatusCode {
				t.Errorf("saw %d, but the client got %d", got, response.StatusCode)
			}
		})
	}
}
