-- Sliding window: a log of what was admitted in the last period. Concurrency slots are one too, whose
-- period is their lease.
--
-- State: 0xF2, count `used` (the sum of the entries), then entries of time and count, oldest first.
-- Past 64 requests, those in one cell of op.span microseconds share an entry, under the later time.
-- A refund or renewal names the time of the charge in op.when.
local verb = ...

-- Returns `used` and the position, time and count of the newest entry, if that still counts. Entries take
-- 13 bytes, from position 8.
local function read(op, state, now)
  local size = #state
  if size % 13 == 7 and size > 7 then
    local used, _, tag = counts_at(state, 2)
    local time, count = entry_at(state, size - 12)
    if tag == 242 and time > now - op.period then
      return used, size - 12, time, count
    end
  end
end

local function take(op, state, now, wanted)
  local period, first = op.period, 8
  local used, last, latest, merged = read(op, state, now)
  while last and first < last do
    local time, count = entry_at(state, first)
    if time > now - period then
      break
    end
    used, first = used - count, first + 13
  end
  if not used or used <= 0 then
    used, last = 0, nil
  elseif latest > now + period then
    return nil, '\242' .. pack_count(used) .. pack_time(now) .. pack_count(used), period
  end

  local room = (op.ceiling - used) / op.cost
  if room < wanted then
    return room < 1 and 0 or room - room % 1
  end

  local cost, kept, at = wanted * op.cost, '', now
  local count = cost
  if last then
    at = latest > now and latest or now
    if at == latest or (op.n > 64 or used + op.cost > 64) and at % op.span >= at - latest then
      count = cost + (merged < used and merged or used)
      last = last - 13
    end
    if last >= first then
      kept = state:sub(first, last + 12)
    end
  end
  local total = pack_count(used + cost)
  return wanted, '\242' .. total .. kept .. pack_time(at) .. (count == used + cost and total or pack_count(count)),
    at + period - now
end

if verb == 'take' then
  return take
end

-- Returns the position of the first entry that is not older than `time`, or else of the last one.
local function search(state, last, time)
  local low, high = 0, (last - 8) / 13
  while low < high do
    local middle = math.floor((low + high) / 2)
    if entry_at(state, 8 + middle * 13) < time then
      low = middle + 1
    else
      high = middle
    end
  end
  return 8 + low * 13
end

local function refund(op, state, now)
  local used, last, latest = read(op, state, now)
  if not used or op.when <= now - op.period then
    return 1
  end
  local at = search(state, last, op.when)
  local time, count = entry_at(state, at)
  if time < op.when or time % op.span < time - op.when then -- It is in another cell.
    return 1
  end

  local back = math.min(op.cost, count)
  if used <= back then
    return 1, ''
  end
  local entry = back < count and pack_time(time) .. pack_count(count - back) or ''
  return 1, '\242' .. pack_count(used - back) .. state:sub(8, at - 1) .. entry .. state:sub(at + 13),
    latest + op.period - now
end

local function renew(op, state, now)
  local _, without = refund(op, state, now)
  return take(op, without or state, now, 1)
end

return verb == 'renew' and renew or refund
