-- Gives event types their numbers, which are their places in a list that only grows.
--
-- KEYS: the list of types.
-- ARGV: the types.

for _, name in ipairs(ARGV) do
  if not redis.call('LPOS', KEYS[1], name) then
    redis.call('RPUSH', KEYS[1], name)
  end
end
