// Package fastview presents a fasthttp request as most of a keyfunc.Source, for
// the Fiber adapters. It copies every string, since fasthttp reuses its buffers.
package fastview

import (
	"iter"
	"net"

	"github.com/valyala/fasthttp"
)

// A View has the methods of keyfunc.Source that fasthttp can answer alone.
type View struct{ Request *fasthttp.RequestCtx }

//revive:disable:exported The methods are those of keyfunc.Source.

func (v View) Host() string              { return string(v.Request.Host()) }
func (v View) Header(name string) string { return string(v.Request.Request.Header.Peek(name)) }
func (v View) Query(name string) string  { return string(v.Request.QueryArgs().Peek(name)) }
func (v View) Cookie(name string) string { return string(v.Request.Request.Header.Cookie(name)) }

func (v View) Peer() string {
	if tcp, ok := v.Request.RemoteAddr().(*net.TCPAddr); ok {
		return tcp.IP.String()
	}
	return v.Request.RemoteAddr().String()
}

func (v View) HeaderValues(name string) (values []string) {
	for _, value := range v.Request.Request.Header.PeekAll(name) {
		values = append(values, string(value))
	}
	return values
}

//revive:enable:exported

// SetHeaders sets headers, whose names are canonical, on the response.
func (v View) SetHeaders(headers iter.Seq2[string, []string]) {
	for name, values := range headers {
		v.Request.Response.Header.SetCanonical([]byte(name), []byte(values[0]))
	}
}
