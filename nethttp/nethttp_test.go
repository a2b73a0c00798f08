package nethttp_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfunc"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/policy"
)

// Outer middleware labels metrics by the pattern, and the server removes the uploads.
func TestOuterRequestLearnsItsPatternAndUploads(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /files/{name}", func(_ http.ResponseWriter, r *http.Request) {
		if err := r.ParseMultipartForm(1 << 10); err != nil {
			t.Error(err)
		}
	})
	r := httptest.NewRequest("POST", "/files/a", strings.NewReader("--x\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n--x--\r\n"))
	r.Header.Set("Content-Type", "multipart/form-data; boundary=x")
	nethttp.Handler(mux, policy.New(newLimiter(t)), policy.Limit("api", core.PerHour(1))).ServeHTTP(httptest.NewRecorder(), r)
	if r.Pattern != "POST /files/{name}" || r.MultipartForm == nil {
		t.Errorf("the pattern is %q and the form %v", r.Pattern, r.MultipartForm)
	}
}

func TestChiNamesTheRouteInWith(t *testing.T) {
	router := chi.NewRouter()
	limited := router.With(nethttp.Middleware(policy.New(newLimiter(t)), policy.Limit("api", core.PerHour(1)).By(keyfunc.Route())))
	limited.Get("/items/{id}", func(http.ResponseWriter, *http.Request) {})
	limited.Get("/users/{id}", func(http.ResponseWriter, *http.Request) {})
	for _, step := range []struct {
		path   string
		status int
	}{{"/items/1", 200}, {"/items/2", 429}, {"/users/1", 200}} {
		w := httptest.NewRecorder()
		if router.ServeHTTP(w, httptest.NewRequest("GET", step.path, nil)); w.Code != step.status {
			t.Errorf("%s: got %d, want %d", step.path, w.Code, step.status)
		}
	}
}
