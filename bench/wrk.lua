-- For wrk: requests from many clients in turn, and one line of figures at the end.
-- Arguments: the header that names a client, and how many clients there are.
-- luacheck: globals wrk init request done
local requests, last = {}, 0

function init(args)
  for i = 0, tonumber(args[2]) - 1 do
    local client = string.format('10.%d.%d.%d', math.floor(i / 65536), math.floor(i / 256) % 256, i % 256)
    requests[i + 1] = wrk.format('GET', '/', { [args[1]] = client })
  end
end

function request()
  last = last % #requests + 1
  return requests[last]
end

function done(summary, latency)
  local e = summary.errors
  local failures = e.connect + e.read + e.write + e.status + e.timeout
  print('figures:', summary.requests, failures, summary.duration, latency:percentile(99))
end
