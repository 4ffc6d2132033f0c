-- The steps from format 1 to format 2, apart from the histories. migration.py orders them.
--
-- ARGV: the step.

local steps = {}

local function type_of(key)
  return redis.call('TYPE', key).ok
end

-- A process of format 1 that finds the identity gone restarts, and then refuses the format.
-- Returns whether there is work left.
function steps.begin(state)
  local format, identity = unpack(redis.call('HMGET', state, 'format', 'identity'))
  if format == '1' then
    redis.call('HSET', state, 'format', 2, 'migrating', 1, 'name', identity)
    redis.call('HDEL', state, 'identity')
  end
  return redis.call('HEXISTS', state, 'migrating')
end

-- A trainer of format 1 might otherwise publish a model fitted on half-migrated histories.
function steps.revoke_lease(manifest, lease)
  redis.call('HINCRBY', manifest, 'term', 1)
  redis.call('DEL', lease)
end

-- Every script and read of format 1 uses this hash before it writes, and fails on a string.
function steps.fence(old_aliases, aliases)
  if type_of(old_aliases) == 'hash' then
    redis.call('RENAME', old_aliases, aliases)
  end
  redis.call('SET', old_aliases, 'format 2')
end

-- Widens each row's type from two bytes to four. Returns how many entries it moved.
function steps.stream(old, new)
  local entries = redis.call('XRANGE', old, '-', '+', 'COUNT', 50)
  for _, entry in ipairs(entries) do
    local rows = entry[2][2]:gsub('(' .. ('.'):rep(14) .. ')(' .. ('.'):rep(8) .. ')', '%1\0\0%2')
    redis.call('XADD', new, entry[1], 'events', rows)
    redis.call('XDEL', old, entry[1])
  end
  if #entries == 0 then
    redis.call('DEL', old)
  end
  return #entries
end

-- A user's visitors were a set, and become a hash.
function steps.visitors(key)
  if type_of(key) == 'set' then
    local visitors = redis.call('SMEMBERS', key)
    redis.call('DEL', key)
    for _, visitor in ipairs(visitors) do
      redis.call('HSET', key, visitor, 0)
    end
  end
end

return steps[ARGV[1]](unpack(KEYS))
