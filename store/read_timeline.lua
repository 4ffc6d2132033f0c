-- Reads a lane's pages forward, from the last page that starts before a sort key.
--
-- KEYS: a long history's pages.
-- ARGV: the lane's name, the sort key, and how many pages to read.

local start, at = '[' .. ARGV[1], '[' .. ARGV[1] .. ARGV[2]
local first = redis.call('ZRANGE', KEYS[1], at, start, 'BYLEX', 'REV', 'LIMIT', 0, 1)[1]
first = first and '[' .. first or at
return redis.call('ZRANGE', KEYS[1], first, start .. '\255', 'BYLEX', 'LIMIT', 0, ARGV[3])
