package adaptertest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/keyfunc"
	"github.com/ratelimit/ratelimit/policy"
)

func patternBucket(s scene) {
	v := s.serve(App{Use: use(hourly("items", 3).Routes("GET /items/{id}")), Routes: []Route{get("/items/{id}", nil), get("/a", nil)}})
	v.expect("GET /items/1", 200).shows(2, 3)
	v.expect("GET /items/2", 200).shows(1, 3)
	v.do("HEAD /items/3").shows(0, 3) // Not every framework has a handler for it.
	v.expect("GET /items/4", 429)
	v.expect("GET /a", 200).showsNoLimit()
}

// respell returns the paths that are one trick away from p.
func respell(p string) []string {
	escape := func(at int) string {
		if at == 0 || at == len(p) {
			return p
		}
		return fmt.Sprintf("%s%%%02x%s", p[:at], p[at], p[at+1:])
	}
	last := strings.LastIndexByte(p, '/')
	return []string{
		p, strings.ToUpper(p), "/" + p, "/." + p, "/x/.." + p, "/x/%2e%2e" + p,
		p + "/", p + "/.", p + "/x", p + "/x/..", p + "%2f", p + "%2fx", p + `"`, p + ";x", p + ".json", p + "#x", p + "%zz",
		escape(1), escape(last), escape(last + 1),
		p[:last] + "/" + p[last:], p[:last] + "/x" + p[last:], p[:last] + "%2fx" + p[last:], p[:last] + "/%2e%2e", p[:last] + "/../login",
	}
}

// spellings gives each route a rule, and a second rule that exempts it. Then it
// asks for each in every spelling up to two tricks away.
func spellings(s scene) {
	probes := map[string]Route{
		"/login":        {Method: "POST", Path: "/login"},
		"/health":       get("/health", nil),
		"/items/1":      get("/items/{id}", nil),
		"/docs/1/raw":   get("/docs/{page}/raw", nil),
		"/public/a.css": get("/public/{rest...}", nil),
	}
	named := func(name string) Handler {
		return func(w http.ResponseWriter, _ *http.Request) int { w.Header().Set("X-Handler", name); return 0 }
	}
	w := new(witness)
	noted := func(name string) policy.Rule {
		return hourly(name, 1e6).By(w.watch(func(keyfunc.Request) keyfunc.Key { return keyfunc.Text(name) }))
	}
	var (
		rules    []policy.Rule
		routes   []Route
		requests = map[string]bool{}
	)
	for sample, route := range probes {
		pattern := route.Method + " " + route.Path
		route.Handler = named(pattern)
		routes = append(routes, route)
		rules = append(rules, noted(pattern).Routes(pattern), noted("all but "+pattern).Except(policy.Routes(pattern)))
		for _, once := range respell(sample) {
			for _, prefix := range []string{"HEAD ", "PUT ", route.Method + " http://api.example.com"} {
				requests[prefix+once] = true
			}
			for _, twice := range respell(once) {
				requests[route.Method+" "+twice] = true
			}
		}
	}

	s.withEachOption(func(s scene, option string) {
		v := s.serve(App{Option: option, Use: use(rules...), Routes: routes, Fallback: named("fallback")})
		c := v.dial()
		try := func(request string) (handler string, applied []string) {
			r := c.send(request).read()
			if r.Close {
				c.Close()
				c = v.dial()
			}
			return r.Header.Get("X-Handler"), w.take()
		}
		for sample, route := range probes {
			pattern := route.Method + " " + route.Path
			if handler, applied := try(route.Method + " " + sample); handler != pattern || slices.Contains(applied, "all but "+pattern) {
				s.Errorf("%s reached %q under %q, want its own handler and its exemption", sample, handler, applied)
			}
		}
		for _, request := range slices.Sorted(maps.Keys(requests)) {
			handler, applied := try(request)
			if handler == "" {
				continue
			}
			if handler != "fallback" && !slices.Contains(applied, handler) {
				s.Errorf("%q reached %q, and escaped its rule", request, handler)
			}
			for _, route := range routes {
				if pattern := route.Method + " " + route.Path; pattern != handler && !slices.Contains(applied, "all but "+pattern) {
					s.Errorf("%q reached %q with the exemption of %q", request, handler, pattern)
				}
			}
		}
	})
}
