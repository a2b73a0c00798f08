// Package routes matches requests against many ServeMux patterns at once.
//
// A ServeMux picks one pattern, by its own reading of a path. A Table finds all
// that match under the reading of any framework, in time that does not grow with
// their number.
package routes

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// A Pattern is one of a Table's patterns.
type Pattern struct {
	Owner int // as given to Add
	Text  string

	method string
	mux    *http.ServeMux
}

// A Table holds patterns. The zero Table is empty.
type Table struct {
	anyHost   node
	hosts     map[string]*node
	wildcards bool
}

type node struct {
	literals map[string]*node
	wildcard *node
	exact    []*Pattern // end here
	subtree  []*Pattern // match here and all below
}

// marker tells a ServeMux's match from its redirects.
type marker struct{ http.Handler }

// Add adds a pattern, or says why it is not one.
func (t *Table) Add(owner int, text string) error {
	method, rest := "", strings.TrimSpace(text)
	if at := strings.IndexAny(rest, " \t"); at >= 0 && !strings.Contains(rest[:at], "/") {
		method, rest = strings.ToUpper(rest[:at]), strings.TrimSpace(rest[at:])
	}
	p := &Pattern{Owner: owner, Text: strings.TrimSpace(method + " " + rest), method: method}
	host, route, _ := strings.Cut(rest, "/")
	if err := p.compile(host, route); err != nil {
		return fmt.Errorf("route %q: %w", text, err)
	}

	n := &t.anyHost
	if host != "" {
		n = child(&t.hosts, foldHost(host))
	}
	for segment := range strings.SplitSeq(route, "/") {
		switch {
		case segment == "", strings.HasSuffix(segment, "...}"):
			n.subtree = append(n.subtree, p)
			return nil
		case segment == "{$}":
		case segment[0] == '{':
			if t.wildcards = true; n.wildcard == nil {
				n.wildcard = new(node)
			}
			n = n.wildcard
		default:
			n = child(&n.literals, strings.ToLower(unescapeSegments(segment)))
		}
	}
	n.exact = append(n.exact, p)
	return nil
}

// compile has a ServeMux check the syntax. It also rejects what a ServeMux would
// take for a literal that nobody meant, since that rule would never apply.
func (p *Pattern) compile(host, route string) (err error) {
	switch route = "/" + route; {
	case strings.Contains(route, "/:"), strings.Contains(route, "*"):
		return errors.New("use ServeMux syntax: /items/{id} for one segment, /files/ for all below")
	case strings.ContainsAny(route, "? \t") || strings.Contains(p.method, ","):
		return errors.New("a pattern has one method and one path, with no query or spaces")
	case route != "/" && path.Clean(route) != strings.TrimSuffix(route, "/"):
		return errors.New("the path has an empty or dot segment")
	case host != "" && !strings.Contains(host, ".") && foldHost(host) != "localhost":
		return errors.New("the path must start with /")
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	p.mux = http.NewServeMux()
	p.mux.Handle(p.Text, marker{})
	return nil
}

func child(children *map[string]*node, name string) *node {
	if *children == nil {
		*children = map[string]*node{}
	}
	if (*children)[name] == nil {
		(*children)[name] = new(node)
	}
	return (*children)[name]
}

func foldHost(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// unescapeSegments decodes a path but keeps each escaped slash inside its segment.
func unescapeSegments(escaped string) string {
	segments := strings.Split(escaped, "/")
	for i, s := range segments {
		segments[i] = strings.ReplaceAll(unescape(s), "/", "%2f")
	}
	return strings.Join(segments, "/")
}
