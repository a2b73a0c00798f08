package routes

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A Request is what a Table needs to know of one.
type Request interface {
	Method() string
	Host() string
	Path() string  // escaped
	Route() string // as the framework matched it
}

// Match appends each pattern that some framework could route the request by. It
// errs towards matching: case and trailing slashes are ignored, and a path with
// escapes, dots or doubled slashes is tried in every reading. A pattern may be
// appended more than once.
func (t *Table) Match(found []*Pattern, r Request) []*Pattern {
	method, escaped := r.Method(), r.Path()
	found = t.matchPath(found, r, method, escaped)
	if !isPlain(escaped) {
		cleaned := path.Clean("/" + escaped)
		for _, decode := range [...]func(string) string{unescapeSegments, unescape} {
			plain := decode(escaped)
			for _, reading := range [...]string{plain, path.Clean("/" + plain), decode(cleaned)} {
				found = t.matchPath(found, r, method, reading)
			}
		}
	}
	// A parameter of Echo's may take several segments, and one of Fiber's none.
	// Read as a path, the framework's route has one segment for it.
	if t.wildcards {
		if route := r.Route(); strings.Contains(route, "/:") {
			found = t.matchPath(found, r, method, route)
		}
	}
	return found
}

// Certain reports whether every framework would route the request by one of the
// patterns. That is the safe side for an exemption.
func (t *Table) Certain(r Request) bool {
	escaped := r.Path()
	plain := unescape(escaped)
	if strings.Count(plain, "/") != strings.Count(escaped, "/") ||
		plain != "/" && path.Clean(plain) != strings.TrimSuffix(plain, "/") {
		return false
	}
	return slices.ContainsFunc(t.matchPath(make([]*Pattern, 0, 4), r, r.Method(), plain), func(p *Pattern) bool {
		handler, _ := p.mux.Handler(&http.Request{Method: r.Method(), Host: r.Host(), URL: &url.URL{Path: plain}})
		_, ok := handler.(marker)
		return ok && p.spelledIn(escaped) && (p.method == "" || p.method == r.Method() || t.routedBy(p, r))
	})
}

// spelledIn reports whether a path has each literal exactly as the pattern does,
// since Echo and Fiber compare them with the path as it was sent.
func (p *Pattern) spelledIn(escaped string) bool {
	for literal := range strings.SplitSeq(pathOf(p.Text), "/") {
		var segment string
		segment, escaped, _ = strings.Cut(escaped, "/")
		if literal != "" && literal[0] != '{' && literal != segment {
			return false
		}
	}
	return true
}

// routedBy reports whether the framework's own route fits a pattern. That tells
// where a HEAD goes: not every framework gives it to the GET handler.
func (t *Table) routedBy(p *Pattern, r Request) bool {
	route := strings.TrimSuffix(pathOf(r.Route()), "{$}")
	return route != "" && slices.Contains(t.matchPath(nil, r, p.method, route), p)
}

// pathOf returns a pattern without its method and host.
func pathOf(pattern string) string {
	if at := strings.IndexByte(pattern, '/'); at >= 0 {
		return pattern[at:]
	}
	return ""
}

func isPlain(path string) bool {
	return strings.IndexByte(path, '%') < 0 && !strings.Contains(path, "//") && !strings.Contains(path, "/.")
}

func (t *Table) matchPath(found []*Pattern, r Request, method, path string) []*Pattern {
	path = strings.TrimRight(strings.ToLower(path), "/")
	if t.hosts != nil {
		found = t.hosts[foldHost(r.Host())].match(found, method, path)
	}
	return t.anyHost.match(found, method, path)
}

// match walks the rest of a path, which is empty or starts with a slash.
func (n *node) match(found []*Pattern, method, path string) []*Pattern {
	for n != nil {
		found = appendFor(found, method, n.subtree)
		if path == "" {
			return appendFor(found, method, n.exact)
		}
		segment := path[1:]
		if end := strings.IndexByte(segment, '/'); end >= 0 {
			segment = segment[:end]
		}
		if path = path[1+len(segment):]; n.wildcard != nil {
			found = n.wildcard.match(found, method, path)
		}
		n = n.literals[segment]
	}
	return found
}

func appendFor(found []*Pattern, method string, patterns []*Pattern) []*Pattern {
	for _, p := range patterns {
		if p.method == "" || strings.EqualFold(p.method, method) || p.method == http.MethodGet && method == http.MethodHead {
			found = append(found, p)
		}
	}
	return found
}
