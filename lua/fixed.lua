-- Fixed window: a counter that starts again when its window ends.
--
-- State: 0xF1, time `ends`, count `used`.
-- A take of a calendar quota names its window, from op.span to op.when. Any other window opens now.
-- A refund names the end of the window that was charged in op.when.
local codec = require('codec')
local count_at, time_at, pack_count, pack_time = codec.count_at, codec.time_at, codec.pack_count, codec.pack_time
local byte, sub = string.byte, string.sub

local TAG = '\241'

local function read(state, now)
  if #state == 14 and byte(state) == 241 then
    local ends = time_at(state, 2)
    if ends > now then
      return ends, count_at(state, 9)
    end
  end
end

local function take(op, state, now, wanted)
  local new_end = op.when
  if new_end == 0 then
    new_end = now + op.period
  elseif now < op.span or now >= new_end then
    return -1
  end

  local ends, used = read(state, now)
  if ends and ends > now + 2 * op.period then
    return nil, TAG .. pack_time(new_end) .. pack_count(used), new_end - now
  end
  local room = (op.ceiling - (used or 0)) / op.cost
  if room < wanted then
    return room < 1 and 0 or room - room % 1
  elseif ends then
    return wanted, sub(state, 1, 8) .. pack_count(used + wanted * op.cost), ends - now
  end
  return wanted, TAG .. pack_time(new_end) .. pack_count(wanted * op.cost), new_end - now
end

local function refund(op, state, now)
  local ends, used = read(state, now)
  if ends ~= op.when then
    return 1
  elseif used <= op.cost then
    return 1, ''
  end
  return 1, sub(state, 1, 8) .. pack_count(used - op.cost), ends - now
end

return { take = take, refund = refund }
