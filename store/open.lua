-- Claims a prefix that is new.
--
-- KEYS: the state.
-- ARGV: this release's format, and a random name for a new store.
-- Returns the store's format and its name, which format 1 calls its identity.

local format, name, identity = unpack(redis.call('HMGET', KEYS[1], 'format', 'name', 'identity'))
if name or identity or tonumber(format or 0) > tonumber(ARGV[1]) then
  return {format, name or identity}
end
redis.call('HSET', KEYS[1], 'format', ARGV[1], 'name', ARGV[2])
return ARGV
