-- Runs one step for each of several ids of a partition. It stops early rather than stall Redis.
--
-- KEYS: the partition's, then each id's.
-- ARGV: the step, the partition, the stream's cap, the number of keys and of arguments for each id,
--       then each id and its arguments.
-- Returns a reply for each id that it reached; the caller resends the rest.

local MOST_WORK = 3000

local key_count, argument_count = tonumber(ARGV[4]), tonumber(ARGV[5])
local replies, first_clock = {}, clock
for at = 6, #ARGV, argument_count do
  local keys = {unpack(KEYS, PARTITION_KEYS + #replies * key_count + 1, PARTITION_KEYS + (#replies + 1) * key_count)}
  local user = {id = ARGV[at], head = keys[1], pages = keys[2], details = keys[3], visitors = keys[4], keys = keys}
  replies[#replies + 1] = steps[step](user, unpack(ARGV, at + 1, at + argument_count - 1)) or false
  if work > MOST_WORK then
    break
  end
end

if #streamed > 0 then
  local oldest = string.format('%d', math.max(0, sequence - stream_cap))
  local id = string.format('%d-0', sequence)
  local fields = {'events', table.concat(streamed)}
  if #contexts > 0 then
    fields[3], fields[4] = 'contexts', cjson.encode(contexts)
    redis.call('HSETNX', COUNTS, 'has_contexts', 1)
  end
  redis.call('XADD', STREAM, 'MINID', '~', oldest, id, unpack(fields))
  redis.call('HINCRBY', COUNTS, 'events', #streamed)
end
if clock > first_clock then
  redis.call('HINCRBY', COUNTS, 'clock', clock - first_clock)
end
for event_type, count in pairs(type_counts) do
  if redis.call('HINCRBY', COUNTS, event_type, string.format('%d', count)) == 0 then
    redis.call('HDEL', COUNTS, event_type)
  end
end
return replies
