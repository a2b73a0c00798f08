package lua_test

import (
	"context"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/lua"
)

func ExampleThrottle() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()

	// As CL.THROTTLE user123 15 30 60: a burst of 15 more, and 30 in 60 seconds.
	throttle := redis.NewScript(lua.Throttle())
	fmt.Println(throttle.Run(context.Background(), rdb, []string{"user123"}, 15, 30, 60).Int64Slice())
	// Output: [0 16 15 -1 2] <nil>
}
