-- Reads the pages of a lane from the one that holds a row on.
--
-- KEYS: a long history's pages.
-- ARGV: the lane's name, the row's sorting part, and how many pages to read.

local start, at = '[' .. ARGV[1], '[' .. ARGV[1] .. ARGV[2]
local first = redis.call('ZRANGE', KEYS[1], at, start, 'BYLEX', 'REV', 'LIMIT', 0, 1)[1]
first = first and '[' .. first or at
return redis.call('ZRANGE', KEYS[1], first, start .. '\255', 'BYLEX', 'LIMIT', 0, ARGV[3])
