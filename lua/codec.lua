-- Big-endian integers in strings: a count takes 6 bytes, a time (Unix microseconds) takes 7.
--
-- States are binary because printing and parsing decimals would cost more than the rest of a decision,
-- and the packing is spelled out because miniredis has no struct library.
local byte, char, format, ceil = string.byte, string.char, string.format, math.ceil

local function count_at(text, at)
  local a, b, c, d, e, f = byte(text, at, at + 5)
  return ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
end

local function time_at(text, at)
  local a, b, c, d, e, f, g = byte(text, at, at + 6)
  return (((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f) * 256 + g
end

local function pack_count(n)
  if n < 256 then
    return char(0, 0, 0, 0, 0, n)
  end
  local f = n % 256; n = (n - f) / 256
  local e = n % 256; n = (n - e) / 256
  local d = n % 256; n = (n - d) / 256
  local c = n % 256; n = (n - c) / 256
  local b = n % 256
  return char((n - b) / 256, b, c, d, e, f)
end

local function pack_time(n)
  local low = n % 256
  return pack_count((n - low) / 256) .. char(low)
end

-- A call meets the same few values again and again, so each is made once. The keys are negated because
-- miniredis's Lua would fill an array up to a positive one.
local function memo(make)
  local made = {}
  return function(n)
    local text = made[-1 - n]
    if not text then
      text = make(n)
      made[-1 - n] = text
    end
    return text
  end
end

-- The extra millisecond covers Redis counting a TTL from a moment before the script reads TIME.
local function ttl_text(micros)
  return format('%d', ceil(micros / 1000) + 1)
end

return {
  count_at = count_at,
  time_at = time_at,
  pack_count = memo(pack_count),
  pack_time = memo(pack_time),
  ttl_text = memo(ttl_text),
}
