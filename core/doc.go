// Package core decides whether a request is within its limits, across all the
// instances of a service. It knows nothing of HTTP; for that, see package policy.
//
//	limiter := core.New(rdb) // or core.NewInMemory()
//	defer limiter.Close()
//
//	d, err := limiter.Allow(ctx, "user:42", core.PerSecond(10), core.PerHour(1000))
//
// A [Limit] is a value that says how much is allowed and by which algorithm. A
// [Limiter] holds no limits of its own: each call names a key and the limits
// that apply to it, and gets a [Decision].
//
// # Promises
//
//   - Any number of goroutines and processes admit what one caller would.
//   - A refusal costs nothing, and the limits of one call are charged all or none.
//   - A request that waits for RetryAfter passes, if nobody else spends.
//   - A request is charged at most once, even if Redis's reply is lost.
//   - Redis's clock decides, and every key in Redis has a TTL.
//   - Limits may change at any time. What a key has used is found by its
//     algorithm and period, so raising 10 an hour to 20 gives ten more.
//   - Keys are any bytes, of any length. They reach Redis as they are, so digest
//     a secret before using it as one.
//   - No call waits for Redis longer than the timeout. Without Redis, the
//     [Outage] policy decides.
package core
