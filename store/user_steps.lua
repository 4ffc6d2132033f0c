-- The steps of merging, deleting and expiring, each on one id's own partition. users.py orders them.
--
-- KEYS: the id's history, and the set of visitors that were merged into it.
-- ARGV: the step, the id, then the step's own arguments.

local HISTORY, VISITORS, id = KEYS[OWN_KEYS + 1], KEYS[OWN_KEYS + 2], ARGV[2]
local alias = redis.call('HGET', ALIASES, id)
local steps = {}

-- Returns the user that this id stands for, and its number of visitors.
function steps.look()
  return {alias or id, redis.call('SCARD', VISITORS)}
end

-- Lists a visitor under this user. Returns false if this id has itself become a visitor's.
function steps.expect(visitor)
  return not alias and redis.call('SADD', VISITORS, visitor) >= 0
end

-- Makes this id stand for the user, which closes its history to writes. Returns whether it does.
function steps.redirect(user)
  if not alias and redis.call('EXISTS', VISITORS) == 0 then
    redis.call('HSET', ALIASES, id, user)
    redis.call('SADD', MERGING, id)
    return true
  end
  return alias == user
end

-- Drops what is left of a visitor of that user, and with 'forget' the alias too.
function steps.retire(user, forget)
  if alias == user then
    erase(HISTORY, id)
    redis.call('SREM', MERGING, id)
    if forget then
      redis.call('HDEL', ALIASES, id)
    end
  end
end

-- Returns the visitors that were listed.
function steps.delete()
  local visitors = redis.call('SMEMBERS', VISITORS)
  erase(HISTORY, id)
  redis.call('DEL', VISITORS)
  return visitors
end

-- Returns how many events lie in the range.
function steps.delete_between(start_us, end_us, dry_run)
  local count, first, last = 0, tonumber(start_us), tonumber(end_us)
  drop(HISTORY, function(_, time)
    local is_within = first <= time and time < last
    count = count + (is_within and 1 or 0)
    return is_within and not dry_run
  end)
  if redis.call('EXISTS', HISTORY) == 0 then
    redis.call('ZREM', IMPRESSED, id)
  end
  return count
end

-- Drops the impressions from before a time, and notes when to look again.
function steps.expire(impression, before_us)
  local oldest = nil
  drop(HISTORY, function(event_type, time)
    if event_type ~= tonumber(impression) then
      return false
    end
    oldest = oldest or time >= tonumber(before_us) and time
    return not oldest
  end)
  if oldest then
    redis.call('ZADD', IMPRESSED, math.floor(oldest / 1e6), id)
  else
    redis.call('ZREM', IMPRESSED, id)
  end
end

return steps[ARGV[1]](unpack(ARGV, 3))
