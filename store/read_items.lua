-- Reads items by number.
--
-- ARGV: the first number, and the most items to read.
-- Returns the items, and whether there are more.

local first, size = tonumber(ARGV[1]), redis.call('HLEN', KEYS[1])
for number = first, math.min(first + tonumber(ARGV[2]), size) - 1 do
  if add(0, number) then
    break
  end
end
return {page, first + #page < size}
