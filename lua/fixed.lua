-- Fixed window: a counter that starts again when its window ends.
--
-- State: 0xF1, time `ends`, count `used`.
-- A take of a calendar quota names its window, from op.span to op.when. Any other window opens now.
-- A refund names the end of the window that was charged in op.when.
local verb = ...

local function read(state, now)
  if #state == 14 then
    local ends, used, tag = entry_at(state, 2)
    if tag == 241 and ends > now then
      return ends, used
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
    return nil, '\241' .. pack_time(new_end) .. pack_count(used), new_end - now
  end
  local room = (op.ceiling - (used or 0)) / op.cost
  if room < wanted then
    return room < 1 and 0 or room - room % 1
  elseif ends then
    return wanted, state:sub(1, 8) .. pack_count(used + wanted * op.cost), ends - now
  end
  return wanted, '\241' .. pack_time(new_end) .. pack_count(wanted * op.cost), new_end - now
end

if verb == 'take' then
  return take
end

return function(op, state, now) -- refund
  local ends, used = read(state, now)
  if ends ~= op.when then
    return 1
  elseif used <= op.cost then
    return 1, ''
  end
  return 1, state:sub(1, 8) .. pack_count(used - op.cost), ends - now
end
