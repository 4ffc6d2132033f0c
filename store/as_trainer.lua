-- Takes or renews the trainer's lease and, only then, sets fields of the head.
--
-- KEYS: the lease, the head.
-- ARGV: the holder, the lease's length in milliseconds, then fields and values.
-- Returns 1, or 0 if another trainer holds the lease.

local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
  return 0
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
if #ARGV > 2 then
  redis.call('HSET', KEYS[2], unpack(ARGV, 3))
end
return 1
