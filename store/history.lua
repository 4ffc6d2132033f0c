-- What every script on histories starts with. ranking/events.py describes the record.
--
-- KEYS: the partition's stream, counts, users, aliases, unfinished merges and users with
--       impressions; then the script's own.

local STREAM, COUNTS, USERS, ALIASES, MERGING, IMPRESSED = unpack(KEYS, 1, 6)
local OWN_KEYS = 6

local TOKEN, RECORD = 8, 30
local IDENTITY_AT, ITEM_AT, TYPE_AT, TIME_AT = 1, 9, 13, 15

local function now()
  return tonumber(redis.call('TIME')[1])
end

local function add_counts(type_counts)
  for event_type, count in pairs(type_counts) do
    redis.call('HINCRBY', COUNTS, event_type, count)
  end
end

-- Drops the records for which `is_dropped(type, time)` holds, and a history that is left empty.
-- Its first write is a deletion, which a full Redis allows.
local function drop(key, is_dropped)
  local history = redis.call('GET', key)
  if not history then
    return
  end
  local kept, type_counts = {history:sub(1, TOKEN)}, {}
  for at = TOKEN + 1, #history, RECORD do
    local event_type, time = struct.unpack('<I2i8', history, at + TYPE_AT - 1)
    if is_dropped(event_type, time) then
      type_counts[event_type] = (type_counts[event_type] or 0) - 1
    else
      kept[#kept + 1] = history:sub(at, at + RECORD - 1)
    end
  end
  if next(type_counts) then
    redis.call('DEL', key)
    if #kept == 1 then
      redis.call('HDEL', USERS, kept[1])
    else
      redis.call('SET', key, table.concat(kept))
    end
    add_counts(type_counts)
  end
end

local function erase(key, user_id)
  drop(key, function() return true end)
  redis.call('ZREM', IMPRESSED, user_id)
end
