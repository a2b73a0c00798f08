package ginmw_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/policy"
)

func ExampleGin() {
	limiter := core.NewInMemory() // or core.New(rdb)
	defer limiter.Close()
	p := policy.New(limiter)

	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(ginmw.Gin(p, policy.Limit("api", core.PerMinute(2))))
	router.GET("/", func(c *gin.Context) { c.String(http.StatusOK, "hello") })

	for range 3 {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}
