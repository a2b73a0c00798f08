-- As much of Redis's struct library as the scripts use, for servers where it is missing (miniredis) or
-- holds only 32 bits.
local struct, known = {}, {}

local function widths(layout)
  if not known[layout] then
    known[layout] = {}
    for width in string.gmatch(layout, '[BI](%d?)') do
      table.insert(known[layout], tonumber(width) or 1)
    end
  end
  return known[layout]
end

function struct.pack(layout, ...)
  local numbers, bytes = { ... }, {}
  for i, width in ipairs(widths(layout)) do
    for place = width - 1, 0, -1 do
      bytes[#bytes + 1] = math.floor(numbers[i] / 256 ^ place) % 256
    end
  end
  return string.char(unpack(bytes))
end

function struct.unpack(layout, text, at)
  local numbers = {}
  at = at or 1
  for i, width in ipairs(widths(layout)) do
    local number = 0
    for _, byte in ipairs({ string.byte(text, at, at + width - 1) }) do
      number = number * 256 + byte
    end
    numbers[i], at = number, at + width
  end
  return unpack(numbers)
end

return struct
