-- Decides a batch of requests: one TIME, one MGET, and one write for each key that changed.
--
-- KEYS      Every state that the batch touches.
-- ARGV[1]   The runs, a byte for each number. A run is `wanted` identical requests of `width` steps:
--           width, wanted, then for each step an index into KEYS and an index into the ops.
-- ARGV[2]   The ops, 41 bytes each: algorithm, verb and check, then time `when`, count n, time span, and
--           counts ceiling, cost and period.
-- Reply     Each key's state before the batch, the time, then the view of each sliding log step. The caller
--           replays the batch on these to learn every verdict and figure.
--
-- An algorithm, called with a verb, returns step(op, state, now, wanted). That returns how many of the
-- requests fit and, if all do, the new state ('' for none) and its TTL in microseconds. Instead of a number
-- it returns nil and a repaired state if the clock has stepped far back, and -1 if the op is out of date.
local call, KEYS = redis.call, KEYS

local ops, text = {}, ARGV[2]
local LOG, BAN, PEEK = 4, 5, 2
local kind, verb, step, second, third
for at = 1, #text, 41 do
  local next_kind, next_verb, check, when, n, span, ceiling, cost, period = decode('>BBBI7I6I7I6I6I6', text, at)
  if next_kind ~= kind or next_verb ~= verb then
    kind, verb = next_kind, next_verb
    local name = select(verb, 'take', 'take', 'refund', 'cancel', 'renew', 'reset')
    if name == 'reset' and kind ~= LOG then
      step, second, third = function() return 1, '' end, nil, nil
    else
      step, second, third = select(kind, fixed, window, bucket, log, ban)(name)
    end
  end
  local op = {
    step = step, writes = verb ~= PEEK,
    n = n, ceiling = ceiling, cost = cost, period = period, when = when, span = span,
  }
  if check > 0 or kind == LOG then
    op.check, op.view, op.commit, op.strike = check > 0 and check, kind == LOG and second, third, kind == BAN and second
  end
  ops[#ops + 1] = op
end

local plan = { string.byte(ARGV[1], 1, -1) }
local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]
local reply = call('MGET', unpack(KEYS))
reply[#KEYS + 1] = now

local changed, ttls, awkward = {}, {}, nil -- The tables are by key.

-- Charges the steps from plan[at] to plan[last] if all of them simply fit, and otherwise changes nothing.
local function charge(at, last, wanted)
  local key, op = plan[at], ops[plan[at + 1]]
  if op.view then
    return false
  end
  local fit, state, ttl = op.step(op, changed[key] or reply[key] or '', now, wanted)
  if fit ~= wanted or at + 2 < last and not charge(at + 2, last, wanted) then
    return false
  end
  if state and op.writes then
    changed[key], ttls[key] = state, ttl
  end
  return true
end

local at, size = 1, #plan
while at < size do
  local last, wanted = at + 2 * plan[at] + 1, plan[at + 1]
  if not charge(at + 2, last, wanted) then
    awkward = awkward or group(plan, ops, now, reply, changed, ttls)
    awkward(at + 2, last, wanted)
  end
  at = last + 1
end

for key = 1, #KEYS do
  local state = changed[key]
  if state == '' then
    call('UNLINK', KEYS[key])
  elseif state then
    call('PSETEX', KEYS[key], ttl_text(ttls[key]), state)
  end
end
return reply
