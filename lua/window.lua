-- Sliding window: a log of what was admitted in the last period. Concurrency slots are one too, whose
-- period is their lease.
--
-- State: 0xF2, count `used` (the sum of the entries), then entries of time and count, oldest first.
-- Past 64 requests, those in one cell of op.span microseconds share an entry, under the later time.
-- A refund or renewal names the time of the charge in op.when.
local codec = require('codec')
local count_at, time_at, pack_count, pack_time = codec.count_at, codec.time_at, codec.pack_count, codec.pack_time
local byte, sub = string.byte, string.sub

local TAG, FIRST, ENTRY, EXACT = '\242', 8, 13, 64

-- Returns the position and time of the newest entry, if it still counts.
local function newest(op, state, now)
  local size = #state
  if size % ENTRY == FIRST - 1 and size > FIRST and byte(state) == 242 then
    local last = size - ENTRY + 1
    local time = time_at(state, last)
    if time > now - op.period then
      return last, time
    end
  end
end

local function same_cell(op, a, b)
  return a - a % op.span == b - b % op.span
end

local function take(op, state, now, wanted)
  local period, used, first = op.period, 0, FIRST
  local last, latest = newest(op, state, now)
  if last then
    used = count_at(state, 2)
    while first < last and time_at(state, first) <= now - period do
      used = used - count_at(state, first + 7)
      first = first + ENTRY
    end
    if used <= 0 then
      used, last = 0, nil
    elseif latest > now + period then
      return nil, TAG .. pack_count(used) .. pack_time(now) .. pack_count(used), period
    end
  end

  local room = (op.ceiling - used) / op.cost
  if room < wanted then
    return room < 1 and 0 or room - room % 1
  end

  local cost, kept, at = wanted * op.cost, '', now
  local count = cost
  if last then
    at = latest > now and latest or now
    if at == latest or ((op.n > EXACT or used + op.cost > EXACT) and same_cell(op, at, latest)) then
      local merged = count_at(state, last + 7)
      kept, count = sub(state, first, last - 1), cost + (merged < used and merged or used)
    else
      kept = sub(state, first)
    end
  end
  return wanted, TAG .. pack_count(used + cost) .. kept .. pack_time(at) .. pack_count(count), at + period - now
end

-- Returns the position of the first entry that is not older than `time`, or else of the last one.
local function search(state, last, time)
  local low, high = 0, (last - FIRST) / ENTRY
  while low < high do
    local middle = (low + high - (low + high) % 2) / 2
    if time_at(state, FIRST + middle * ENTRY) < time then
      low = middle + 1
    else
      high = middle
    end
  end
  return FIRST + low * ENTRY
end

local function refund(op, state, now)
  local last, latest = newest(op, state, now)
  if not last or op.when <= now - op.period then
    return 1
  end
  local at = search(state, last, op.when)
  local time, count = time_at(state, at), count_at(state, at + 7)
  if time < op.when or not same_cell(op, time, op.when) then
    return 1
  end

  local back = math.min(op.cost, count)
  local used = count_at(state, 2) - back
  if used <= 0 then
    return 1, ''
  end
  local entry = back < count and pack_time(time) .. pack_count(count - back) or ''
  return 1, TAG .. pack_count(used) .. sub(state, FIRST, at - 1) .. entry .. sub(state, at + ENTRY),
    latest + op.period - now
end

local function renew(op, state, now)
  local _, without = refund(op, state, now)
  return take(op, without or state, now, 1)
end

return { take = take, refund = refund, renew = renew, TAG = TAG }
