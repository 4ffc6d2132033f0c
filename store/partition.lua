-- What the steps share: their partition's keys, and its counters.

local STREAM, COUNTS, USERS, ALIASES, MERGING, IMPRESSED, DELETED, EXPERIMENTS, STALE = unpack(KEYS, 1, 9)
local PARTITION_KEYS, PARTITIONS = 9, 16

local step, partition, stream_cap = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local stored_counters = redis.call('HMGET', COUNTS, 'events', 'clock')
local sequence, clock = tonumber(stored_counters[1] or 0), tonumber(stored_counters[2] or 0)
local streamed, contexts, type_counts, steps = {}, {}, {}, {}

local function tick()
  clock = clock + 1
  return clock
end

-- Queues a row for the trainer's stream, and returns its position.
local function stream(row, context)
  if context then
    contexts[#contexts + 1] = {#streamed, context}
  end
  sequence, streamed[#streamed + 1] = sequence + 1, row
  return sequence * PARTITIONS + partition
end

-- The user's tally in an experiment may have changed. A user whose only lists were a visitor's can
-- be the partition's first, and is then stale until that is stored.
local function mark_stale(user)
  -- One key to a command: a node that is gaining this slot refuses several.
  if redis.call('EXISTS', EXPERIMENTS) == 1 or redis.call('EXISTS', STALE) == 1 then
    redis.call('HINCRBY', STALE, user.id, 1)
  end
end

local function enlist(user)
  redis.call('ZADD', USERS, 0, user.id)
  redis.call('HINCRBY', COUNTS, 'users', 1)
end

