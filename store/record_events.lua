-- Adds events to the histories of one partition and to its stream, leaving out duplicates.
--
-- KEYS: the stream, the counts, the users, then one history per user.
-- ARGV: the stream's cap, then per user: the id, a token to use if the user is new, and the
--       events in time order. An event is one byte that says how to match it, then a record
--       without its sequence number. histories.py describes the record.
-- Returns how many events were new.

local TOKEN, RECORD, EVENT = 8, 30, 23
local IDENTITY_AT, ITEM_AT, TYPE_AT, TIME_AT = 1, 9, 13, 15

local function holds(history, bytes, field_at)
  local at = TOKEN
  repeat
    at = string.find(history, bytes, at + 1, true)
  until not at or (at - TOKEN - field_at) % RECORD == 0
  return at ~= nil
end

-- The byte offset just past the last record that is no later than the given one.
local function place_for(history, record)
  local time = struct.unpack('<i8', record, TIME_AT)
  local low, high = 0, (#history - TOKEN) / RECORD
  while low < high do
    local middle = math.floor((low + high) / 2)
    if struct.unpack('<i8', history, TOKEN + middle * RECORD + TIME_AT) <= time then
      low = middle + 1
    else
      high = middle
    end
  end
  return TOKEN + low * RECORD
end

local function new_records(history, events)
  local records, taken = {}, {}
  for at = 1, #events, EVENT do
    local match, record = events:sub(at, at), events:sub(at + 1, at + EVENT - 1)
    local by_id, by_time = 'i' .. record:sub(IDENTITY_AT, TIME_AT - 1), 't' .. record:sub(ITEM_AT)
    local duplicate = match == 'i' and (taken[by_id] or holds(history, by_id:sub(2), IDENTITY_AT))
      or match == 't' and (taken[by_time] or holds(history, by_time:sub(2), ITEM_AT))
    if not duplicate then
      taken[by_id], taken[by_time] = true, true
      records[#records + 1] = record
    end
  end
  return records
end

local sequence = tonumber(redis.call('HGET', KEYS[2], 'events') or 0)
local entry, type_counts, writes = {}, {}, {}

for user = 1, #KEYS - 3 do
  local key, user_id, token = KEYS[3 + user], ARGV[3 * user - 1], ARGV[3 * user]
  local stored = redis.call('GET', key)
  local history = stored or token
  local records = new_records(history, ARGV[3 * user + 1])
  if #records > 0 then
    -- Only the tail from the first insertion is rewritten; usually that is a plain append.
    local start = stored and place_for(history, records[1]) or 0
    local tail, copied = {}, start
    for _, record in ipairs(records) do
      local place = place_for(history, record)
      local event_type = struct.unpack('<I2', record, TYPE_AT)
      sequence = sequence + 1
      tail[#tail + 1] = history:sub(copied + 1, place) .. record .. struct.pack('<i8', sequence)
      copied = place
      entry[#entry + 1] = history:sub(1, TOKEN) .. record:sub(ITEM_AT)
      type_counts[event_type] = (type_counts[event_type] or 0) + 1
    end
    writes[#writes + 1] = {'SETRANGE', key, start, table.concat(tail) .. history:sub(copied + 1)}
    if not stored then
      writes[#writes + 1] = {'HSET', KEYS[3], token, user_id}
    end
  end
end

-- A script that fails is not undone, so nothing is written until all has been worked out.
if #entry > 0 then
  local oldest = string.format('%d', math.max(0, sequence - ARGV[1]))
  local id = string.format('%d-0', sequence)
  redis.call('XADD', KEYS[1], 'MINID', '~', oldest, id, 'events', table.concat(entry))
  redis.call('HINCRBY', KEYS[2], 'events', #entry)
  for event_type, count in pairs(type_counts) do
    redis.call('HINCRBY', KEYS[2], event_type, count)
  end
  for _, write in ipairs(writes) do
    redis.call(unpack(write))
  end
end
return #entry
