-- Changes to the manifest, the commands and the status, which share the hash `head`.
-- They are tiny, and a full Redis must not stop the trainer that trims it.
--
-- KEYS: that hash, the lease, the list of checkpoints, the progress of the trainer's fit and of an
--       outside one.
-- ARGV: the step, then its own arguments.

local HEAD, LEASE, CHECKPOINTS, FIT, OUTSIDE_FIT = unpack(KEYS)
local steps = {}

local function number(field)
  return tonumber(redis.call('HGET', HEAD, field) or 0)
end

function steps.set(...)
  return redis.call('HSET', HEAD, ...)
end

function steps.raise(field)
  return redis.call('HINCRBY', HEAD, field, 1)
end

function steps.set_if_higher(field, value)
  return tonumber(value) > number(field) and steps.set(field, value)
end

function steps.report_fit(is_outside, progress, milliseconds)
  return redis.call('SET', is_outside == '1' and OUTSIDE_FIT or FIT, progress, 'PX', milliseconds)
end

-- Returns the new term, or false if another holds the lease. The last holder may still be writing
-- one file, so that version is skipped.
function steps.acquire(holder, milliseconds)
  if (redis.call('GET', LEASE) or holder) ~= holder then
    return false
  end
  redis.call('SET', LEASE, holder, 'PX', milliseconds)
  if number('version') > 0 or number('term') > 0 then
    steps.set('skipped', math.max(number('version'), number('skipped')) + 1)
  end
  return steps.raise('term')
end

-- Renews the lease and sets these fields, unless another trainer has had the lease since.
function steps.as_trainer(term, holder, milliseconds, ...)
  if tonumber(term) ~= number('term') then
    return false
  end
  redis.call('SET', LEASE, holder, 'PX', milliseconds)
  return select('#', ...) == 0 or steps.set(...) >= 0
end

function steps.add_checkpoint(term, holder, milliseconds, version, facts, ...)
  if not steps.as_trainer(term, holder, milliseconds, 'checkpoint', version) then
    return false
  end
  redis.call('HSET', CHECKPOINTS, version, facts)
  return select('#', ...) == 0 or redis.call('HDEL', CHECKPOINTS, ...) >= 0
end

return steps[ARGV[1]](unpack(ARGV, 2))
