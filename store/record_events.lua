-- Adds events to the histories of one partition and to its stream, leaving out duplicates.
--
-- KEYS: one history per user, then the first user's set of visitors. A merge has one user.
-- ARGV: the stream's cap; the type of an impression; for a merge the visitor's id, or else ''; then
--       per user: the id, a token to use if the user is new, and the events in time order. An event
--       is one byte that says how to match it, then a record without its sequence number.
-- Returns per user '+' and a 1 or a 0 for each event, as it was new or not; or for a visitor that
-- has been merged, '>' and the id to send the events to.

local EVENT = 23
local cap, impression, visitor = ARGV[1], tonumber(ARGV[2]), ARGV[3]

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
  local records, outcomes, taken = {}, {'+'}, {}
  for at = 1, #events, EVENT do
    local match, record = events:sub(at, at), events:sub(at + 1, at + EVENT - 1)
    local by_id, by_time = 'i' .. record:sub(IDENTITY_AT, TIME_AT - 1), 't' .. record:sub(ITEM_AT)
    local duplicate = match == 'i' and (taken[by_id] or holds(history, by_id:sub(2), IDENTITY_AT))
      or match == 't' and (taken[by_time] or holds(history, by_time:sub(2), ITEM_AT))
    outcomes[#outcomes + 1] = duplicate and '0' or '1'
    if not duplicate then
      taken[by_id], taken[by_time] = true, true
      records[#records + 1] = record
    end
  end
  return records, table.concat(outcomes)
end

local is_merge = visitor ~= ''
if is_merge and redis.call('SISMEMBER', KEYS[OWN_KEYS + 2], visitor) == 0 then
  return {}  -- The user was deleted meanwhile, and must not come back.
end

local sequence = tonumber(redis.call('HGET', COUNTS, 'events') or 0)
local replies, entry, type_counts, writes = {}, {}, {}, {}

local function add(key, user_id, token, events)
  local stored = redis.call('GET', key)
  local history = stored or token
  local records, outcomes = new_records(history, events)
  if #records == 0 then
    return outcomes
  end
  -- Only the tail from the first insertion is rewritten; usually that is a plain append.
  local start = stored and place_for(history, records[1]) or 0
  local tail, copied, has_impression = {}, start, false
  for _, record in ipairs(records) do
    local place = place_for(history, record)
    local event_type = struct.unpack('<I2', record, TYPE_AT)
    if not is_merge then  -- The trainer has had a visitor's events already.
      sequence = sequence + 1
      entry[#entry + 1] = history:sub(1, TOKEN) .. record:sub(ITEM_AT)
    end
    local position = struct.pack('<i8', is_merge and 0 or sequence)
    tail[#tail + 1] = history:sub(copied + 1, place) .. record .. position
    copied = place
    type_counts[event_type] = (type_counts[event_type] or 0) + 1
    has_impression = has_impression or event_type == impression
  end
  writes[#writes + 1] = {'SETRANGE', key, start, table.concat(tail) .. history:sub(copied + 1)}
  if not stored then
    writes[#writes + 1] = {'HSET', USERS, token, user_id}
  end
  if has_impression then
    writes[#writes + 1] = {'ZADD', IMPRESSED, 'NX', now(), user_id}
  end
  return outcomes
end

for user = 1, #ARGV / 3 - 1 do
  local user_id, token, events = unpack(ARGV, 3 * user + 1, 3 * user + 3)
  local alias = redis.call('HGET', ALIASES, user_id)
  replies[user] = alias and '>' .. alias or add(KEYS[OWN_KEYS + user], user_id, token, events)
end

-- A script that fails is not undone, so nothing is written until all has been worked out.
if #entry > 0 then
  local oldest = string.format('%d', math.max(0, sequence - cap))
  local id = string.format('%d-0', sequence)
  redis.call('XADD', STREAM, 'MINID', '~', oldest, id, 'events', table.concat(entry))
  redis.call('HINCRBY', COUNTS, 'events', #entry)
end
add_counts(type_counts)
for _, write in ipairs(writes) do
  redis.call(unpack(write))
end
return replies
