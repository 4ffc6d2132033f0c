-- Changes experiments' rows in one partition. A row is an id's exposure, '|', and its tally.
--
-- KEYS: the partition's, then each experiment's rows and sums.
-- ARGV: the step, the experiments' own keys as JSON, and the step's arguments as JSON.

local EXPERIMENTS, STALE, DEPARTED, BATCHES, COUNTS = unpack(KEYS, 1, 5)
local experiments, steps = {}, {}
for place, key in ipairs(cjson.decode(ARGV[2])) do
  experiments[place] = {key = key, rows = KEYS[4 + 2 * place], sums = KEYS[5 + 2 * place]}
end

local function read(experiment, id)
  return (redis.call('HGET', experiment.rows, id) or '|'):match('^(.-)|(.*)$')
end

local function write(experiment, id, exposure, tally)
  if exposure == '' and tally == '' then
    redis.call('HDEL', experiment.rows, id)
  else
    redis.call('HSET', experiment.rows, id, exposure .. '|' .. tally)
  end
end

-- An exposure is its first time, variant and lists. The sums have each variant's lists.
local function count_lists(experiment, exposure, sign)
  local variant, lists = exposure:match('%d+ (%d+) (%d+)')
  if variant then
    redis.call('HINCRBY', experiment.sums, variant, sign .. lists)
  end
end

-- A worker's batch may come twice. A backup has no batch, and its lists are all that there were.
function steps.enrol(batch, exposures)
  local experiment, now = experiments[1], redis.call('TIME')[1] .. '000000'
  if batch ~= '' and redis.call('ZADD', BATCHES, now, redis.sha1hex(ARGV[2] .. ARGV[3])) == 0 then
    return
  end
  redis.call('SADD', EXPERIMENTS, experiment.key)
  for id, new in pairs(exposures) do
    local first, variant, lists = unpack(new)
    local old, tally = read(experiment, id)
    local old_first, old_variant, old_lists = old:match('(%d+) (%d+) (%d+)')
    if batch == '' or first > tonumber(redis.call('ZSCORE', DEPARTED, redis.sha1hex(id)) or -1) then
      lists = batch == '' and math.max(lists, old_lists or 0) or lists + (old_lists or 0)
      if old_first and tonumber(old_first) <= first then
        first, variant = old_first, old_variant
      else
        redis.call('HINCRBY', STALE, id, 1)
      end
      local exposure = string.format('%d %d %d', first, variant, lists)
      write(experiment, id, exposure, tally)
      count_lists(experiment, old, '-')
      count_lists(experiment, exposure, '')
    end
  end
end

-- Returns how many rows it emptied. The time shuts out lists that a worker has yet to write.
function steps.forget(now, ids)
  local count = 0
  for _, id in ipairs(ids) do
    redis.call('ZADD', DEPARTED, string.format('%d', now), redis.sha1hex(id))
    for _, experiment in ipairs(experiments) do
      local exposure, tally = read(experiment, id)
      if exposure .. tally ~= '' then
        write(experiment, id, '', tally)
        count_lists(experiment, exposure, '-')
        redis.call('HINCRBY', STALE, id, 1)
        count = count + 1
      end
    end
  end
  return count
end

-- Stores new tallies with the sums that go with them, unless another caller has since `version`.
-- An id stays stale if it has been marked again meanwhile.
function steps.settle(version, marks, changes)
  if tonumber(redis.call('HGET', COUNTS, 'settled') or 0) ~= version then
    return false
  end
  redis.call('HINCRBY', COUNTS, 'settled', 1)
  for place, experiment in ipairs(experiments) do
    local tallies, sums = unpack(changes[place])
    redis.call('SADD', EXPERIMENTS, experiment.key)
    for id, tally in pairs(tallies) do
      write(experiment, id, (read(experiment, id)), tally)
    end
    for field, own in pairs(sums) do
      redis.call('HSET', experiment.sums, field, own)
    end
  end
  for id, mark in pairs(marks) do
    if redis.call('HGET', STALE, id) == mark then
      redis.call('HDEL', STALE, id)
    end
  end
  return true
end

function steps.drop()
  for _, experiment in ipairs(experiments) do
    redis.call('UNLINK', experiment.rows)
    redis.call('UNLINK', experiment.sums)
    redis.call('SREM', EXPERIMENTS, experiment.key)
  end
end

return steps[ARGV[1]](unpack(cjson.decode(ARGV[3])))
