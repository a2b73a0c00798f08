-- Token bucket, leaky bucket and GCRA, in exact integer arithmetic.
--
-- State: 0xF3, time `at`, count `used`, count `part`, count `rate`. At `at` the bucket was short of
-- used - part/period tokens. It refills at the faster of `rate` and op.n: the TTL was set by `rate`,
-- so a slower refill would depend on whether the key has expired.
-- A take may reserve the tokens of the next op.when microseconds.
-- A refund or cancellation names in op.when the time at which the charge left the bucket due to be full.
local codec = require('codec')
local count_at, time_at, pack_count, pack_time = codec.count_at, codec.time_at, codec.pack_count, codec.pack_time
local byte, floor = string.byte, math.floor

local TAG, EXACT_BELOW, LONGEST, MOST = '\243', 2 ^ 53, 2 ^ 52, 1e14

-- Returns the quotient and remainder of (micros * rate + part) / period. Where a double cannot hold the
-- product, this is long multiplication in base 128, which keeps every term under 256 periods.
local function refill(micros, rate, part, period)
  local product = micros * rate + part
  if product < EXACT_BELOW then
    local rest = product % period
    return (product - rest) / period, rest
  end
  local partial, tokens, rest = micros % period, 0, 0
  for power = 35, 0, -7 do
    local sum = rest * 128 + partial * (floor(rate / 2 ^ power) % 128)
    rest = sum % period
    tokens = tokens * 128 + (sum - rest) / period
  end
  rest = rest + part
  return (micros - partial) / period * rate + tokens + floor(rest / period), rest % period
end

-- Returns the state's fields as they stand now. If the clock has stepped back, `at` is later than now.
local function read(op, state, now)
  local rate = op.n
  if #state == 26 and byte(state) == 243 then
    local at, used, part, stored = time_at(state, 2), count_at(state, 9), count_at(state, 15), count_at(state, 21)
    if part < op.period and used > 0 and stored > 0 and stored <= 1e12 then
      local fastest = stored > rate and stored or rate
      if at >= now then
        return at, used, part, fastest
      end
      local tokens, rest = refill(now - at, fastest, part, op.period)
      if tokens < used then
        return now, used - tokens, rest, fastest
      end
    end
  end
  return now, 0, 0, rate
end

local function write(op, now, at, used, part, rate)
  local ttl = at - now + (used * op.period - part) / rate
  return TAG .. pack_time(at) .. pack_count(used) .. pack_count(part) .. pack_count(rate),
    ttl < LONGEST and ttl or LONGEST
end

local function take(op, state, now, wanted)
  local at, used, part, rate = read(op, state, now)
  if at > now + op.period then
    return nil, write(op, now, now, used, part, rate)
  end

  local room = op.ceiling - used
  if op.when > 0 and op.cost <= op.ceiling then
    local coming = now + op.when > at and refill(now + op.when - at, op.n, part, op.period) or 0
    room = math.min(room + coming, MOST - used)
  end
  room = room / op.cost
  if room < wanted then
    return room < 1 and 0 or room - room % 1
  end
  return wanted, write(op, now, at, used + wanted * op.cost, part, op.n)
end

-- Gives back what the bucket has not yet refilled of a charge. With `only_last`, it does so only if
-- nothing was charged since: a later caller's turn is fixed, and another must not be given the same one.
local function give_back(op, state, now, only_last)
  local at, used, part, rate = read(op, state, now)
  if used == 0 or op.when <= at then
    return 1
  end
  local owed = refill(op.when - at, rate, part, op.period)
  if only_last and owed < used then
    return 1
  end
  used = used - math.min(op.cost, owed)
  if used <= 0 then
    return 1, ''
  end
  return 1, write(op, now, at, used, part, rate)
end

return {
  take = take,
  refund = function(op, state, now) return give_back(op, state, now, false) end,
  cancel = function(op, state, now) return give_back(op, state, now, true) end,
  read = read,
}
