-- Decides any run, however awkward: one that fits only in part, repairs a state, counts towards a ban or
-- uses a sliding log. decide.lua handles the rest by itself.
local plan, ops, now, reply, changed, ttls = ...

local replied = #KEYS + 1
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
    least = math.min(least, fit)
  end
  return least
end

local function commit(first, last, admitted)
  for at = first, last, 2 do
    local key, op, i = plan[at], ops[plan[at + 1]], at - first + 1
    if op.writes and op.commit then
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
      if op.writes and refused[op.check] then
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

return function(first, last, wanted)
  for at = first, last, 2 do
    local op, i = ops[plan[at + 1]], at - first + 1
    if op.view then
      views[i], found[i] = op.view(op, KEYS[plan[at]], now, wanted)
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
end
