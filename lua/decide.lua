-- Decides a batch of requests: one TIME, one MGET, and one write for each key that changed.
--
-- KEYS      Every state that the batch touches.
-- ARGV[1]   The runs, a byte for each number. A run is `wanted` identical requests of `width` steps:
--           width, wanted, then for each step an index into KEYS and an index into the ops.
-- ARGV[2]   The ops, 41 bytes each: algorithm, verb, check; counts n, ceiling, cost, period; times when, span.
-- Reply     Each key's state before the batch, the time, then the view of each sliding log step. The caller
--           replays the batch on these to learn every verdict and figure.
--
-- An algorithm has a function for each verb: step(op, state, now, wanted) returns how many of the
-- requests fit and, if all do, the new state ('' for none) and its TTL in microseconds. Instead of a number
-- it returns nil and a repaired state if the clock has stepped far back, and -1 if the op is out of date.
local codec = require('codec')
local call, byte = redis.call, string.byte

local ALGORITHMS = { 'fixed', 'window', 'bucket', 'log', 'ban' }
local VERBS = { 'take', 'peek', 'refund', 'cancel', 'renew', 'reset' }

local function reset()
  return 1, ''
end

local function read_op(text, at)
  local count_at, time_at = codec.count_at, codec.time_at
  local kind, verb, check = byte(text, at, at + 2)
  local algorithm = require(ALGORITHMS[kind])
  verb = VERBS[verb]
  local op = {
    step = verb == 'reset' and reset or algorithm[verb == 'peek' and 'take' or verb],
    writes = verb ~= 'peek',
    n = count_at(text, at + 3), ceiling = count_at(text, at + 9), cost = count_at(text, at + 15),
    period = count_at(text, at + 21), when = time_at(text, at + 27), span = time_at(text, at + 34),
  }
  if check > 0 then
    op.check, op.strike = check, verb == 'take' and algorithm.strike
  end
  if algorithm.view then
    op.view, op.commit = algorithm.view, algorithm.commit[verb]
  end
  return op
end

local ops = {}
for at = 1, #ARGV[2], 41 do
  ops[#ops + 1] = read_op(ARGV[2], at)
end

local plan = { byte(ARGV[1], 1, -1) }
local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]
local reply = call('MGET', unpack(KEYS))
local replied = #KEYS + 1
reply[replied] = now

local changed, ttls = {}, {} -- by key
local fits, pending, pending_ttls, views, found = {}, {}, {}, {}, {} -- by step of the current run

-- Tries `wanted` requests on the steps from plan[first] to plan[last]. Returns how many fit in all of them.
local function try(first, last, wanted)
  local least = wanted
  for at = first, last, 2 do
    local key, op, i = plan[at], ops[plan[at + 1]], at - first + 1
    local fit, state, ttl = op.step(op, op.view and views[i] or changed[key] or reply[key] or '', now, wanted)
    if not fit then
      changed[key], ttls[key] = state, ttl
      fit, state, ttl = op.step(op, state, now, wanted)
    end
    fits[i], pending[i], pending_ttls[i] = fit, state, ttl
    if fit < least then
      least = fit
    end
  end
  return least
end

local function commit(first, last, admitted)
  for at = first, last, 2 do
    local key, op, i = plan[at], ops[plan[at + 1]], at - first + 1
    if op.commit then
      op.commit(op, KEYS[key], now, admitted, found[i])
    elseif op.writes and pending[i] then
      changed[key], ttls[key] = pending[i], pending_ttls[i]
    end
  end
end

-- Counts refusals against the bans of each check that has a limit with room for only `admitted`.
local function strike(first, last, admitted, refusals)
  local refused = {}
  for at = first, last, 2 do
    local key, op = plan[at], ops[plan[at + 1]]
    if op.strike then
      if refused[op.check] then
        local state, ttl = op.strike(op, changed[key] or reply[key] or '', now, refusals)
        if state then
          changed[key], ttls[key] = state, ttl
        end
      end
    elseif op.check and fits[at - first + 1] == admitted then
      refused[op.check] = true
    end
  end
end

local at, size = 1, #plan
while at < size do
  local first, last, wanted = at + 2, at + 2 * plan[at], plan[at + 1]
  for step = first, last, 2 do
    local op, i = ops[plan[step + 1]], step - first + 1
    if op.view then
      views[i], found[i] = op.view(op, KEYS[plan[step]], now, wanted)
      replied = replied + 1
      reply[replied] = views[i]
    end
  end

  local admitted = try(first, last, wanted)
  if admitted < wanted and admitted >= 0 then
    strike(first, last, admitted, wanted - admitted)
    if admitted > 0 then
      try(first, last, admitted)
    end
  end
  if admitted > 0 then
    commit(first, last, admitted)
  end
  at = last + 2
end

local ttl_text = codec.ttl_text
for key = 1, #KEYS do
  local state = changed[key]
  if state == '' then
    call('UNLINK', KEYS[key])
  elseif state then
    call('PSETEX', KEYS[key], ttl_text(ttls[key]), state)
  end
end
return reply
