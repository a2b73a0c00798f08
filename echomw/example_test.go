package echomw_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/labstack/echo/v4"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/echomw"
	"github.com/ratelimit/ratelimit/policy"
)

func ExampleEcho() {
	limiter := core.NewInMemory() // or core.New(rdb)
	defer limiter.Close()
	p := policy.New(limiter)

	e := echo.New()
	e.Use(echomw.Echo(p, policy.Limit("api", core.PerMinute(2))))
	e.GET("/", func(c echo.Context) error { return c.String(http.StatusOK, "hello") })

	for range 3 {
		w := httptest.NewRecorder()
		e.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}
