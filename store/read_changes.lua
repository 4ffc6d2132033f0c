-- Reads one page of the catalogue's change log.
--
-- KEYS: the items, the change log.
-- ARGV: the version that the reader has.
-- Returns {version, number, JSON} for some items that changed since, oldest change first, and
-- whether there may be more.

local MOST_ITEMS, MOST_BYTES = 2000, 2000000

local log = redis.call('ZRANGE', KEYS[2], '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, MOST_ITEMS,
  'WITHSCORES')
local changes, bytes = {}, 0
for at = 1, #log, 2 do
  local item = redis.call('HGET', KEYS[1], log[at])
  changes[#changes + 1], bytes = {tonumber(log[at + 1]), tonumber(log[at]), item}, bytes + #item
  if bytes > MOST_BYTES then
    return {changes, true}
  end
end
return {changes, #changes == MOST_ITEMS}
