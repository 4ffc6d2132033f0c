-- Changes a scenario, or adds to scenarios' totals.
--
-- KEYS: the state, the scenarios, their totals, their final reports, and for `add` the writer's key.
-- ARGV: the step, then its arguments as JSON.

local STATE, SCENARIOS, TOTALS, REPORTS, WRITER = unpack(KEYS)
local WRITER_SECONDS = 86400
local steps = {}

-- Returns false if any scenario has changed since the caller read `version`.
function steps.change(version, new_version, commands)
  local stored = redis.call('HGET', STATE, 'scenarios') or ''
  if stored == version then
    redis.call('HSET', STATE, 'scenarios', new_version)
    for _, command in ipairs(commands) do
      local keys = {scenarios = SCENARIOS, totals = TOTALS, reports = REPORTS}
      redis.call(command[1], keys[command[2]], unpack(command, 3))
    end
  end
  return stored == version or stored == new_version
end

-- A writer resends a batch until it has an answer, so only its last one can come twice.
function steps.add(batch, amounts)
  if redis.call('SET', WRITER, batch, 'GET', 'EX', WRITER_SECONDS) ~= batch then
    for _, entry in ipairs(amounts) do
      local name, field, amount = unpack(entry)
      if redis.call('HEXISTS', SCENARIOS, name) == 1 then
        redis.call('HINCRBYFLOAT', TOTALS, field, amount)
      end
    end
  end
end

return steps[ARGV[1]](unpack(cjson.decode(ARGV[2])))
