-- Reads one page of the catalogue's change log.
--
-- ARGV: the version that the reader has.
-- Returns some items that changed since, oldest change first, and whether there may be more.

local MOST_ITEMS = 2000

local log = redis.call('ZRANGE', KEYS[2], '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, MOST_ITEMS,
  'WITHSCORES')
for at = 1, #log, 2 do
  if add(tonumber(log[at + 1]), tonumber(log[at])) then
    return {page, true}
  end
end
return {page, #page == MOST_ITEMS}
