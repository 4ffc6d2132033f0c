-- Gives an event type its number, which is its place in a list that only grows.
--
-- KEYS: the list of types.
-- ARGV: the type, the most types allowed.
-- Returns the number, or nil if the type is new and the list is full.

local number = redis.call('LPOS', KEYS[1], ARGV[1])
if not number and redis.call('LLEN', KEYS[1]) < tonumber(ARGV[2]) then
  number = redis.call('RPUSH', KEYS[1], ARGV[1]) - 1
end
return number
