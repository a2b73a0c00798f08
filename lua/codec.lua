-- Big-endian integers in strings: a count takes 6 bytes, a time (Unix microseconds) takes 7.
--
-- States are binary because printing and parsing decimals would cost more than the rest of a decision,
-- and the packing is spelled out because miniredis has no struct library. A call to string.byte costs
-- as much as all the arithmetic, so numbers are read in pairs.
--
-- Every script starts with this file, so the others can use its locals.
local byte, char = string.byte, string.char

-- Returns the time at a position, the count after it, and the byte before it.
local function entry_at(text, at)
  local tag, a, b, c, d, e, f, g, h, i, j, k, l, m = byte(text, at - 1, at + 12)
  return (((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f) * 256 + g,
    ((((h * 256 + i) * 256 + j) * 256 + k) * 256 + l) * 256 + m, tag
end

-- Returns the count at a position, the count after it, and the byte before it.
local function counts_at(text, at)
  local tag, a, b, c, d, e, f, g, h, i, j, k, l = byte(text, at - 1, at + 11)
  return ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f,
    ((((g * 256 + h) * 256 + i) * 256 + j) * 256 + k) * 256 + l, tag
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

-- Most of a call's times are the same one.
local last_time, last_text
local function pack_time(n)
  if n ~= last_time then
    local low = n % 256
    last_time, last_text = n, pack_count((n - low) / 256) .. char(low)
  end
  return last_text
end

-- Returns a TTL as PSETEX takes it. The extra millisecond covers Redis counting from a moment before the
-- script reads TIME. A long TTL is rounded up to seconds, so that a call has few to print.
local printed = {}
local function ttl_text(micros)
  local negated = -micros - -micros % (micros > 1e7 and 1e6 or 1000)
  local text = printed[negated] -- A positive key would make miniredis's Lua fill an array up to it.
  if not text then
    text = string.format('%d', 1 - negated / 1000)
    printed[negated] = text
  end
  return text
end
