-- Reads one page of the catalogue's change log.
--
-- KEYS: the items, the change log.
-- ARGV: the version that the reader has, the page's size.
-- Returns {version, number, JSON} for each item that changed since, oldest change first.

local log = redis.call('ZRANGE', KEYS[2], '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[2],
  'WITHSCORES')
local changes = {}
for at = 1, #log, 2 do
  local item = redis.call('HGET', KEYS[1], log[at])
  changes[#changes + 1] = {tonumber(log[at + 1]), tonumber(log[at]), item}
end
return changes
